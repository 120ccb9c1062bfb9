"""Locates, downloads and converts a model's files, and reads its configuration."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rickhouse.domain.errors import InvalidParamsError, RickhouseError, UnavailableError, require_extra
from rickhouse.inference import hub
from rickhouse.inference.conversion.cache import convert_once, get_converted_path, get_derived_directory
from rickhouse.inference.conversion.checkpoint_format import CHECKPOINT_FILE, CONFIG_FILE, get_position_offset
from rickhouse.settings import DEFAULT_JUDGE, DEFAULT_RERANKER, Settings

_INT8_EXPORTS = ("onnx/model_quantized.onnx", "model_quantized.onnx")
_FLOAT_EXPORTS = ("onnx/model.onnx", "model.onnx")
_WEIGHTS_FILES = (*_INT8_EXPORTS, *_FLOAT_EXPORTS, CHECKPOINT_FILE)
_EXTERNAL_DATA_SUFFIXES = ("_data", ".data")
_TOKENIZER_FILE = "tokenizer.json"
_POOLING_FILE = "1_Pooling/config.json"
_PROMPTS_FILE = "config_sentence_transformers.json"
_SEQUENCE_LENGTH_FILE = "sentence_bert_config.json"
# A sentence-transformers projection layer, which an export can include and the converter omits.
_DENSE_LAYER_FILE = "2_Dense/config.json"
_METADATA_FILES = (
    _TOKENIZER_FILE,
    CONFIG_FILE,
    _POOLING_FILE,
    _PROMPTS_FILE,
    _SEQUENCE_LENGTH_FILE,
    _DENSE_LAYER_FILE,
)
_CHECKPOINT_RETRY_SECONDS = 24 * 60 * 60
_MAX_INPUT_TOKENS = 512

# Defaults for model families whose exports omit their training setup. Each name pattern maps to (pooling,
# query prefix, document prefix).
_FAMILY_DEFAULTS = {
    r"\be5-(small|base|large)": ("mean", "query: ", "passage: "),
    r"\bbge-\w+-en|arctic-embed-(xs|s|m|l)\b|mxbai-embed-large": (
        "cls",
        "Represent this sentence for searching relevant passages: ",
        "",
    ),
    r"\bbge-": ("cls", "", ""),
    r"nomic-embed-text": ("mean", "search_query: ", "search_document: "),
}


@dataclass(frozen=True)
class EmbeddingConfig:
    """A model's pooling mode, text prefix for each role, and maximum sequence length."""

    pooling: str
    prefixes: dict[str, str]
    max_tokens: int


@dataclass(frozen=True)
class ModelFiles:
    """A model's directory and ONNX file. For a checkpoint, `weights` is in the conversion cache."""

    directory: Path
    weights: Path

    @property
    def tokenizer(self) -> Path:
        return self.directory / _TOKENIZER_FILE

    @property
    def is_hub_snapshot(self) -> bool:
        """Whether the files are in the hub cache, where they are stable enough to cache derived data."""
        return self.directory.parent.name == hub.SNAPSHOTS_DIRECTORY

    @property
    def paths(self) -> list[Path]:
        metadata_paths = (self.directory / name for name in _METADATA_FILES)
        return [*filter(Path.exists, metadata_paths), *self.weights.parent.glob(f"{self.weights.name}*")]

    def get_relative_path(self, path: Path) -> str:
        """Return the location of `path` in a copy of the model. Converted weights go in its root."""
        return (
            path.relative_to(self.directory).as_posix() if path.is_relative_to(self.directory) else path.name
        )

    @property
    def labels(self) -> list[str]:
        labels_by_id = self._read_json(CONFIG_FILE)["id2label"]
        return [labels_by_id[label_id].lower() for label_id in sorted(labels_by_id, key=int)]

    @property
    def max_input_tokens(self) -> int:
        config = self._read_json(CONFIG_FILE)
        positions = config.get("max_position_embeddings")
        if not positions:
            return _MAX_INPUT_TOKENS
        return min(_MAX_INPUT_TOKENS, positions - get_position_offset(config))

    def read_embedding_config(self, name: str) -> EmbeddingConfig:
        """Read the sentence-transformers configuration, with defaults for the model family in `name`."""
        model_names = f"{Path(name).name} {self._read_json(CONFIG_FILE).get('_name_or_path', '')}".lower()
        matches = (
            defaults for pattern, defaults in _FAMILY_DEFAULTS.items() if re.search(pattern, model_names)
        )
        pooling, query_prefix, document_prefix = next(matches, ("mean", "", ""))
        prompts = self._read_json(_PROMPTS_FILE).get("prompts") or {}
        return EmbeddingConfig(
            pooling="+".join(self._read_pooling_modes()) or pooling,
            prefixes={
                "query": prompts.get("query") or query_prefix,
                "document": prompts.get("document") or prompts.get("passage") or document_prefix,
            },
            max_tokens=self._read_json(_SEQUENCE_LENGTH_FILE).get("max_seq_length") or self.max_input_tokens,
        )

    def _read_pooling_modes(self) -> list[str]:
        """Return the configured modes. Before 5.4, sentence-transformers stored one flag per mode."""
        config = self._read_json(_POOLING_FILE)
        enabled_modes = [
            key.removeprefix("pooling_mode_")
            for key, is_enabled in config.items()
            if key.startswith("pooling_mode_") and is_enabled
        ]
        modes = config.get("pooling_mode") or enabled_modes
        return [re.sub(r"_tokens?$", "", name) for name in ([modes] if isinstance(modes, str) else modes)]

    def _read_json(self, name: str) -> dict[str, Any]:
        path = self.directory / name
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


def find_cached_model(name: str, settings: Settings | None = None) -> ModelFiles | None:
    """Return the files of model `name` if it needs neither a download nor a conversion, or else None."""
    with suppress(OSError):
        files = _find_local_model(name, settings) or _find_downloaded_model(name, settings)
        if files and files.weights.exists():
            return files
    return None


def fetch_model(name: str, settings: Settings | None = None) -> ModelFiles:
    """Return the files of model `name`, a directory or a hub name, converting its checkpoint if necessary.

    The network is used only for a model that is not cached, and by `_add_missing_checkpoint`.
    """
    try:
        files = _find_offline_model(name, settings) or _download_model(name, settings)
        if files and name in (DEFAULT_JUDGE, DEFAULT_RERANKER):
            files = _add_missing_checkpoint(name, files)
    except OSError as error:
        raise UnavailableError(f"Model {name} could not be read: {error.strerror}.") from error
    if not files:
        raise InvalidParamsError(
            f"model {name} needs {_TOKENIZER_FILE} and one of: "
            f"{', '.join(_WEIGHTS_FILES)} with {CONFIG_FILE}."
        )
    if not files.weights.exists():
        try:
            convert_once(name, files.directory)
        except RickhouseError:
            if fallback := _find_float_export(files.directory) or _download_float_export(name, files):
                return fallback
            raise
    return files


def _find_offline_model(name: str, settings: Settings | None) -> ModelFiles | None:
    if files := _find_local_model(name, settings):
        return files
    files = _find_downloaded_model(name, settings)
    # Another program may have cached an unconverted checkpoint without `_METADATA_FILES`.
    return files if files and (files.weights.exists() or _find_float_export(files.directory)) else None


def _add_missing_checkpoint(name: str, files: ModelFiles) -> ModelFiles:
    """Add the checkpoint to a hub snapshot that has only the float export, as release 0.2.0 cached it.

    Returns `files` unchanged if the download fails.
    """
    if (
        not files.is_hub_snapshot
        or files != _find_float_export(files.directory)
        or (files.directory / CHECKPOINT_FILE).exists()
    ):
        return files
    with suppress(OSError, UnavailableError):
        marker = get_derived_directory("checkpoint-attempts", files.weights)
        if not marker.exists() or time.time() - marker.stat().st_mtime > _CHECKPOINT_RETRY_SECONDS:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
            hub.add_to_snapshot(name, files.directory, CHECKPOINT_FILE)
    return _find_model_in_directory(files.directory) or files


def _find_float_export(directory: Path) -> ModelFiles | None:
    exports = (directory / path for path in _FLOAT_EXPORTS)
    return next((ModelFiles(directory, export) for export in exports if export.is_file()), None)


def _download_float_export(name: str, files: ModelFiles) -> ModelFiles | None:
    """Download the fallback for a hub checkpoint with a supported configuration that failed to convert."""

    def select_files(available: Sequence[str], get_file: Callable[[str], Path]) -> list[str]:
        return _select_download_files([path for path in available if path != CHECKPOINT_FILE], get_file)

    if files.is_hub_snapshot and hub.is_hub_name(name):
        with suppress(UnavailableError):
            if directory := hub.download_model(name, select_files):
                return _find_float_export(directory)
    return None


def _find_local_model(name: str, settings: Settings | None) -> ModelFiles | None:
    """Look for `name` under `settings.models_folder`, and then as a directory path."""
    files = (
        _find_model_in_directory(settings.models_folder / name)
        if settings and settings.models_folder
        else None
    )
    return files or _find_model_in_directory(Path(name))


def _find_downloaded_model(name: str, settings: Settings | None) -> ModelFiles | None:
    if not hub.is_hub_name(name):
        return None
    if settings and settings.models_bucket:
        return _find_model_in_directory(_get_bucket_cache_directory(settings.models_bucket, name))
    return _find_model_in_directory(hub.get_cached_directory(name))


def _download_model(name: str, settings: Settings | None) -> ModelFiles | None:
    if not hub.is_hub_name(name):
        return None
    if settings and settings.models_bucket:
        with require_extra("aws"):
            from rickhouse.inference import s3_models
        s3_models.download_model(
            settings.models_bucket, name, _get_bucket_cache_directory(settings.models_bucket, name)
        )
        return _find_downloaded_model(name, settings)
    return _find_model_in_directory(hub.download_model(name, _select_download_files))


def _get_bucket_cache_directory(bucket_name: str, name: str) -> Path:
    """Return a path in the temporary directory, which is the only writable one in a Lambda function."""
    return Path(tempfile.gettempdir(), "rickhouse-models", bucket_name, name)


def _select_weights(available: Collection[str], get_file: Callable[[str], Path]) -> str | None:
    """Select the weights file, in the same way for a hub listing, the hub cache and a local directory.

    The order of preference is an int8 export, a convertible checkpoint, then a float export. A checkpoint
    without an export is always selected, so that the converter reports what it does not support. `get_file`
    is called only for `CONFIG_FILE`.
    """
    if int8_export := next((path for path in _INT8_EXPORTS if path in available), None):
        return int8_export
    float_export = next((path for path in _FLOAT_EXPORTS if path in available), None)
    if CHECKPOINT_FILE not in available or CONFIG_FILE not in available:
        return float_export
    if not float_export:
        return CHECKPOINT_FILE
    from rickhouse.inference.conversion.checkpoint import is_convertible

    # An embedding model's export may contain layers after the encoder. The conversion gives the same
    # vectors only if those layers are a single configured pooling.
    config_path = get_file(CONFIG_FILE)
    is_reproducible = b"ForSequenceClassification" in config_path.read_bytes() or _POOLING_FILE in available
    is_equivalent = is_reproducible and _DENSE_LAYER_FILE not in available and is_convertible(config_path)
    return CHECKPOINT_FILE if is_equivalent else float_export


def _select_download_files(available: Sequence[str], get_file: Callable[[str], Path]) -> list[str]:
    weights = _select_weights(available, get_file)
    if not weights or _TOKENIZER_FILE not in available:
        return []
    # The weights are downloaded last, so that their presence marks a complete download.
    candidates = (*_METADATA_FILES, *(weights + suffix for suffix in _EXTERNAL_DATA_SUFFIXES), weights)
    return [path for path in candidates if path in available]


def _find_model_in_directory(directory: Path | None) -> ModelFiles | None:
    """Return the model in `directory`, or None. For an unconverted checkpoint, `weights` does not exist."""
    if not directory or not (directory / _TOKENIZER_FILE).is_file():
        return None
    available = [path for path in (*_WEIGHTS_FILES, *_METADATA_FILES) if (directory / path).is_file()]
    if not (weights := _select_weights(available, directory.joinpath)):
        return None
    weights_path = get_converted_path(directory) if weights == CHECKPOINT_FILE else directory / weights
    return ModelFiles(directory, weights_path)
