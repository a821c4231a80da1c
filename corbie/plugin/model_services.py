"""The model services that `llm.chat` speaks to. An agent's permissions derive from these."""

ADDRESSES = {"anthropic": "https://api.anthropic.com", "openai-chat": "https://api.openai.com"}
_BY_PREFIX = {"claude": "anthropic", "gpt": "openai-chat"}


def service_of(model: str) -> str | None:
    """The service that a model's name implies, if it implies one."""
    return next((name for prefix, name in _BY_PREFIX.items() if model.startswith(prefix)), None)
