import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import softplus

from benchmarks.steps import PlainWReN
from relvae.models.decoders import DynamicComparator, NeuralTensorNetwork
from relvae.models.reasoners import WReN
from relvae.relations import Relation
from relvae.sampling.triples import truth_table

sizes = st.integers(1, 6)
seeds = st.integers(0, 1000)


def randomised(module, seed):
    torch.manual_seed(seed)
    for weight in module.double().parameters():
        torch.nn.init.normal_(weight)
    return module


@given(sizes, st.integers(1, 3), st.booleans(), st.booleans(), seeds)
def test_dc_follows_its_formula(size, relations, shared, squared, seed):
    dc = randomised(DynamicComparator(size, relations, shared, squared=squared), seed)
    left, right = torch.randn(2, 4, size).double()
    found = dc(left, right).sigmoid()
    for t, d in enumerate(left - right):
        for r in range(relations):
            a = dc.form[r].softmax(0)
            u = dc.mask[0 if shared else r].softmax(0)
            distance = (u * (d + dc.distance_bias[r])).norm() ** (2 if squared else 1)
            near = softplus(dc.steepness[r]) * (softplus(dc.width[r]) - distance)
            order = dc.slope[r] * u.dot(d + dc.order_bias[r])
            assert found[t, r].item() == pytest.approx((a[0] * near.sigmoid() + a[1] * order.sigmoid()).item())


@given(sizes, st.integers(1, 3), st.integers(1, 3), seeds)
def test_ntn_follows_its_formula(size, relations, slices, seed):
    ntn = randomised(NeuralTensorNetwork(size, relations, slices), seed)
    left, right = torch.randn(2, 4, size).double()
    found = ntn(left, right)
    for t, v in enumerate(torch.cat([left, right], dim=1)):
        for r in range(relations):
            inner = [v @ ntn.bilinear[r, k] @ v + ntn.linear[r, k] @ v + ntn.bias[r, k] for k in range(slices)]
            assert found[t, r].item() == pytest.approx(ntn.output[r].dot(torch.stack(inner).tanh()).item())


def test_parameter_counts_are_the_papers():
    counts = [sum(p.numel() for p in kind(10, 1).parameters()) for kind in (DynamicComparator, NeuralTensorNetwork)]
    assert counts == [35, 422]


@pytest.mark.parametrize(
    ("relation", "form", "bias", "slope"),
    [("Eq", 0, 0, 1), ("Su", 0, -1, 1), ("Pr", 0, 1, 1), ("Gr", 1, -0.5, 4), ("Ls", 1, 0.5, -4)],
)
def test_dc_is_exact_on_a_number_line(relation, form, bias, slope):
    spacing = 0.7
    dc = DynamicComparator(3, 1).requires_grad_(False)
    dc.mask[0] = torch.tensor([-30.0, 30, -30])
    dc.form[0, form] = 30
    dc.slope[0] = slope
    dc.distance_bias[0] = dc.order_bias[0] = bias * spacing
    dc.width[0] = torch.tensor(spacing / 2).expm1().log()
    codes = torch.randn(10, 3)
    codes[:, 1] = spacing * torch.arange(10)
    predicted = dc(codes.repeat_interleave(10, dim=0), codes.repeat(10, 1)).view(10, 10) > 0
    assert torch.equal(predicted, truth_table(Relation(relation), 10))
    assert predicted.sum() == {"Eq": 10, "Su": 9, "Pr": 9, "Gr": 45, "Ls": 45}[relation]


@pytest.mark.parametrize("gap", [0.0, 1e4])
def test_dc_has_finite_gradients_at_no_distance_and_far_away(gap):
    dc = DynamicComparator(4, 2)
    torch.nn.init.zeros_(dc.distance_bias)
    codes = torch.zeros(3, 4, requires_grad=True)
    dc(codes, torch.full((3, 4), gap)).sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (codes, *dc.parameters()))


def test_wren_equals_the_form_that_scores_all_81_pairs():
    fast = randomised(WReN(5), 0)
    plain = randomised(PlainWReN(5), 0)
    panel = torch.randn(3, 8, 5).double()
    candidates = torch.randn(3, 6, 5).double()
    torch.testing.assert_close(fast(panel, candidates), plain(panel, candidates))
