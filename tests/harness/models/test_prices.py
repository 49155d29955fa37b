import pytest

from proofmill.harness.models.prices import cost, has_price
from proofmill.harness.models.protocol import TokenUsage


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ("claude-opus-5-5", 0.004 + 0.04 + 0.0006 + 0.02),
        ("claude-opus-5-6", 0.004 + 0.04 + 0.0006 + 0.02),
        ("claude-sonnet-5-5", 0.002 + 0.02 + 0.0003 + 0.01),
        ("anthropic:claude-sonnet-5-6", 0.002 + 0.02 + 0.0003 + 0.01),
        ("bedrock:global.anthropic.claude-opus-5-5", 0.004 + 0.04 + 0.0006 + 0.02),
        ("global.anthropic.claude-opus-5-5", 0.004 + 0.04 + 0.0006 + 0.02),
        ("vertex:claude-opus-5-5", 0.004 + 0.04 + 0.0006 + 0.02),
        ("foundry:claude-opus-5-5", 0.004 + 0.04 + 0.0006 + 0.02),
        ("openrouter:anthropic/claude-sonnet-5.5", 0.002 + 0.02 + 0.0003 + 0.01),
        ("claude-haiku-5-5", 0.0001 + 0.001 + 0.00003 + 0.0005),
    ],
)
def test_each_kind_of_token_has_its_own_rate(model, usd):
    assert cost(model, TokenUsage(1000, 2000, 3000, 4000)) == pytest.approx(usd)
    assert has_price(model)


@pytest.mark.parametrize("model", ["claude-opus-5-9", "in-house", ""])
def test_an_unknown_model_is_never_free(model):
    assert cost(model, TokenUsage(1000, 1000)) is None
    assert not has_price(model)


def test_usage_adds_up():
    assert TokenUsage(1, 2, 3, 4, 0.5) + TokenUsage(10, 20, 30, 40, 0.25) == TokenUsage(
        11, 22, 33, 44, 0.75
    )


@pytest.mark.parametrize(
    "usage", [TokenUsage(), TokenUsage(1, usd=0.5), TokenUsage(1), TokenUsage(usd=0.5)]
)
def test_empty_usage_is_neutral(usage):
    assert TokenUsage() + usage == usage == usage + TokenUsage()


def test_unpriced_tokens_make_the_total_unknown():
    priced, unpriced = TokenUsage(1, usd=0.5), TokenUsage(cache_read_tokens=1)
    assert (priced + unpriced).usd is None
    assert (unpriced + priced + priced).usd is None
