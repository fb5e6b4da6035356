<PAMDataset>
  <PAMRasterBand band="1">
    <CategoryNames>
      <Category>Unclassified</Category>
      <Category>crop</Category>
      <Category>forest</Category>
      <Category>water</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
