"""Looks up the price of tokens. An unknown price is None, never zero."""

from proofmill.harness.models.protocol import TokenUsage

_LOCAL = ("ollama:", "vllm:", "llamacpp:")
# Models that genai-prices lacks. USD for a million tokens: in, out, cache read, cache write.
_UNLISTED = {
    "claude-opus-5-6": (4.0, 20.0, 0.20, 5.0),
    "claude-sonnet-5-6": (2.0, 10.0, 0.10, 2.5),
}


def cost(model: str, usage: TokenUsage) -> float | None:
    """Return the price in USD of one request. Rates depend on its size: never pass a total."""
    import genai_prices  # Slow to import. It reads its bundled table unless asked to update.

    if model.startswith(_LOCAL):  # No table knows what a local server costs.
        return None
    provider = "openai" if model.startswith(("openai:", "gpt-")) else "anthropic"
    served_as = model.removeprefix(f"{provider}:")
    counts = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,  # It counts cached tokens as input too.
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        usd = float(genai_prices.calc_price(counts, served_as, provider_id=provider).total_price)
    except LookupError:
        return _unlisted_cost(served_as, usage)
    if usage.tokens and not usd:  # Some entries have no rates.
        return None
    return usd


def has_price(model: str) -> bool:
    return cost(model, TokenUsage(input_tokens=1)) is not None


def _unlisted_cost(model: str, usage: TokenUsage) -> float | None:
    if model not in _UNLISTED:
        return None
    per_input, per_output, per_read, per_write = _UNLISTED[model]
    return (
        usage.input_tokens * per_input
        + usage.output_tokens * per_output
        + usage.cache_read_tokens * per_read
        + usage.cache_write_tokens * per_write
    ) / 1_000_000
