"""Gemini, through Google's own API."""

from urllib.parse import quote

import httpx2
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from proofmill.harness.models.context_window import stated_window
from proofmill.harness.models.direct_model import DirectModel


class GeminiModel(DirectModel):
    """A model that is served through the Gemini API."""

    protocol = "Gemini"

    def _connect(self, http: httpx2.AsyncClient) -> GoogleModel:
        endpoint = self._endpoint
        provider = GoogleProvider(api_key=endpoint.key, base_url=endpoint.url, http_client=http)
        return GoogleModel(self._served_as, provider=provider)

    def _look_up(self) -> None:
        path = f"v1beta/models/{quote(self._served_as.removeprefix('models/'))}"
        about = self._get(path, {"x-goog-api-key": self._endpoint.key})
        self.context_tokens = stated_window(about.get("inputTokenLimit")) or self.context_tokens
