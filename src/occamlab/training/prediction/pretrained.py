"""A Hugging Face model's tokenizer as JSON, so that no download is needed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from occamlab.data.packing import Entry, Layout
from occamlab.models.zoo.pretrained import Pretrained


@dataclass(frozen=True)
class Tokenizer:
    """`definition` is the text of a tokenizer.json. One without is loaded again by its `name`."""

    definition: str | None
    name: str | None
    length: int
    padding: int

    @classmethod
    def of(cls, model: Pretrained, most_tokens: int, config: dict[str, Any]) -> Self:
        from transformers import AutoTokenizer

        loaded = AutoTokenizer.from_pretrained(model.name, trust_remote_code=False)
        positions = max(0, config.get("max_position_embeddings") or 0) or most_tokens
        length = min(most_tokens, loaded.model_max_length, positions)
        padding = next(i for i in (loaded.pad_token_id, loaded.eos_token_id, 0) if i is not None)
        if (backend := getattr(loaded, "backend_tokenizer", None)) is None:
            return cls(None, model.name, length, padding)
        backend.no_padding()
        backend.enable_truncation(length, direction=loaded.truncation_side)
        return cls(backend.to_str(), None, length, padding)

    @property
    def layout(self) -> Layout:
        return tuple(Entry(k, (self.length,), "integer") for k in ("attention_mask", "input_ids"))

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        """Packed rows, all padded to one length."""
        if self.name is None:
            rows = [each.ids for each in self._backend.encode_batch([t or " " for t in texts])]
        else:
            found = Pretrained(self.name, "all").tokenize(texts, self.length)
            pairs = zip(found["input_ids"], found["attention_mask"], strict=True)
            rows = [ids[mask > 0] for ids, mask in pairs]
        x = np.zeros((len(texts), 2, self.length), np.int64)
        x[:, 1] = self.padding
        for (mask, ids), row in zip(x, rows, strict=True):
            mask[: len(row)], ids[: len(row)] = 1, row
        return x.reshape(len(texts), -1)

    @cached_property
    def _backend(self) -> Any:
        from transformers import PreTrainedTokenizerFast

        with TemporaryDirectory() as folder:
            (file := Path(folder, "tokenizer.json")).write_text(str(self.definition), "utf-8")
            return PreTrainedTokenizerFast(tokenizer_file=str(file)).backend_tokenizer
