"""Inputs for the ops, and their comparison with the reference in float64."""

import torch

from rszoo import ops

LAYOUTS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
# Of the reference's RMS: a few roundings of the result.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 5e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def random_map(shape, layout="channels_last", dtype=torch.float32):
    return torch.randn(shape).to(dtype).contiguous(memory_format=LAYOUTS[layout])


def cbam_weights(channels, hidden=3, size=7, dtype=torch.float32):
    shapes = [(hidden, channels), (channels, hidden), (1, 2, size, size)]
    return [torch.randn(shape, dtype=dtype) / (2 * shape[-1] ** 0.5) for shape in shapes]


def dense_weights(channels, inner, growth, depth, dtype=torch.float32):
    """Some scales are negative, and the shifts and biases make each ReLU cut somewhere."""
    return [
        ops.DenseWeights(
            torch.randn(k) + 0.5,
            torch.randn(k),
            (torch.randn(inner, k) / k**0.5).to(dtype),
            torch.randn(inner),
            (torch.randn(growth, inner, 3, 3) / (3 * inner**0.5)).to(dtype),
        )
        for k in range(channels, channels + depth * growth, growth)
    ]


def with_ties(x):
    """Many equal maxima over places; a channel of zeros; a place of zeros, where all channels tie."""
    x = x.relu().round().clamp(max=1)
    x[:, 0] = x[:, :, 0, 0] = 0
    return x


def error(got, wanted):
    return float((got.double() - wanted).norm() / wanted.norm().clamp(min=1e-30))


def assert_agrees(op, tensors, *settings, backend="auto", grad=None):
    """The result and every gradient match; returns them."""
    x = tensors[0]
    grad = torch.randn_like(x) if grad is None else grad

    def run(inputs, upstream, name):
        inputs = [tensor.detach().requires_grad_() for tensor in inputs]
        out = op(*inputs, *settings, backend=name)
        return [out.detach(), *torch.autograd.grad(out, inputs, upstream)]

    results = run(tensors, grad, backend)
    expected = run([tensor.double() for tensor in tensors], grad.double(), "reference")
    for index, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        assert got.shape == wanted.shape
        assert error(got, wanted) < TOLERANCES[x.dtype], f"tensor {index}: {error(got, wanted)}"
    assert results[0].dtype == x.dtype
    return results


def training_losses(backend, layout="channels_last", steps=4):
    """A few steps of SGD on a tiny network made of both ops."""
    torch.manual_seed(0)
    x, labels = random_map((3, 4, 3, 3), layout), torch.arange(3)
    weights = [w.requires_grad_() for w in (torch.randn(4, 1, 3, 3) / 3, *cbam_weights(4, 2, 3))]
    optimizer, losses = torch.optim.SGD(weights, lr=0.3), []
    for _ in range(steps):
        mixed = ops.parallel_dilated_conv(x, weights[0], (1, 2), backend).relu()
        loss = torch.nn.functional.cross_entropy(
            ops.cbam(mixed, *weights[1:], 4.0, backend).mean((2, 3)), labels
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
