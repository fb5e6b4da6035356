import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rszoo import RszooError
from rszoo.imagery.products.discovery import Hints, find_products
from rszoo.imagery.products.mtl import read_mtl
from tests.geodata import mtl_text

KEYS = st.text("ABC_12", min_size=1, max_size=6)
VALUES = st.text("aZ09.-:/= ", max_size=12).map(str.strip)
GROUPS = st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES, min_size=1), min_size=1)


@given(GROUPS, st.sampled_from(["\n", "\r\n", "\n\n"]), st.booleans(), st.sampled_from(["", "\0" * 999]))
def test_every_value_comes_back_in_its_group(tmp_path_factory, groups, newline, quoted, padding):
    path = tmp_path_factory.getbasetemp() / "any_MTL.txt"
    text = mtl_text(groups).replace("\n", newline).replace('"', '"' * quoted)
    path.write_bytes((text + padding).encode())
    assert read_mtl(path).groups == groups


@given(GROUPS, st.floats(0, 1))
def test_a_file_that_is_cut_short_is_refused(tmp_path_factory, groups, share):
    path, text = tmp_path_factory.getbasetemp() / "cut_MTL.txt", mtl_text(groups)
    path.write_text(text[: int(share * text.rindex("END_GROUP"))])
    with pytest.raises(RszooError, match="cut short"):
        read_mtl(path)


@pytest.mark.parametrize(("key", "message"), [("A", "A is 'NaN'"), ("B", "B is 'NULL'"), ("C", "has no C")])
def test_a_bad_number_is_named(tmp_path, key, message):
    (tmp_path / "a").write_text(mtl_text({"G": {"A": "NaN", "B": "NULL"}}))
    with pytest.raises(RszooError, match=message):
        read_mtl(tmp_path / "a").number(key)


OLD_PRODUCT = {
    "SPACECRAFT_ID": "Landsat5",
    "SENSOR_ID": "TM",
    "SUN_ELEVATION": "30",
    "ACQUISITION_DATE": "1990-07-05",
    "BAND3_FILE_NAME": "b.tif",
    "LMAX_BAND3": "24.4",
    "LMIN_BAND3": "-1",
    "QCALMAX_BAND3": "255",
    "QCALMIN_BAND3": "1",
}


@given(st.sampled_from(list(OLD_PRODUCT)), st.text() | st.floats().map(str) | st.sampled_from(["0", "1"]))
@example("QCALMAX_BAND3", "1")
@example("BAND3_FILE_NAME", "b" * 300)
@example("SUN_ELEVATION", "5e-324")
@example("BAND3_FILE_NAME", "b\0.tif")
def test_any_value_gives_a_product_or_a_message(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "odd_MTL.txt"
    path.write_text(mtl_text({"PRODUCT_METADATA": OLD_PRODUCT | {key: value}}), encoding="utf-8")
    with contextlib.suppress(RszooError):
        for band in find_products([path], Hints())[0].bands:
            band.path.resolve().exists()
