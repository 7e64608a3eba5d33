"""Opens a source as a model's settings and schema require."""

from leveret.data.config import encode_namespace
from leveret.data.dataset import IterableDataset
from leveret.data.schema import ColumnRoles, Schema
from leveret.data.source import Source, infer_source_schema, open_dataset
from leveret.data.tabular.tables import format_names
from leveret.errors import SettingsError
from leveret.online.config import WILDCARD, FeatureConfig
from leveret.online.features.plan import FeaturePlan, list_configured_namespaces
from leveret.online.learner import Learner
from leveret.online.resolution import create_parser_config, is_iid_supervised
from leveret.online.settings import Settings
from leveret.online.spec import ModelSpec


def needs_schema_inference(source: Source, spec: ModelSpec, learner: Learner | None) -> bool:
    """Only a model that has no schema yet, and no weights that were trained without one, takes it from data."""
    if learner is None:
        return True
    has_columns = source.has_columns or spec.columns != ColumnRoles()
    return learner.schema is None and has_columns and not learner.is_fitted


def resolve_schema(
    source: Source, spec: ModelSpec, learner: Learner | None, *, may_add_crosses: bool = False
) -> Schema | None:
    """Return the schema to read labeled data with; None for text."""
    if learner is not None and not needs_schema_inference(source, spec, learner):
        return learner.schema
    settings = spec.settings
    ignored, kept = (set(map(encode_namespace, names)) for names in (settings.ignore, settings.keep))

    def is_ignored(column_name: str) -> bool:
        namespace = column_name.strip().encode()
        return namespace in ignored or (bool(kept) and namespace not in kept)

    is_crossed = may_add_crosses or bool(settings.cross or settings.ngram)
    schema = infer_source_schema(source, spec.columns, is_ignored=is_ignored, is_crossed=is_crossed)
    check_namespaces_are_columns(settings, schema)
    return schema


def check_namespaces_are_columns(settings: Settings, schema: Schema | None) -> None:
    """A misspelled name would otherwise let in a column that was meant to be excluded."""
    if schema is None or not schema.columns:
        return
    crossed = [name for cross in settings.cross for name in cross.split(",") if name.strip() != WILDCARD]
    configured = list_configured_namespaces(FeatureConfig.from_settings(settings))
    if unknown := schema.find_unknown_namespaces([*configured, *crossed]):
        raise SettingsError(
            f"there is no feature column {unknown[0]!r}; the columns are {format_names(schema.names)}"
        )


def open_examples(
    source: Source,
    settings: Settings,
    schema: Schema | None,
    *,
    keep_names: bool = False,
    read_labels: bool = True,
    may_add_crosses: bool = False,
) -> IterableDataset:
    single_span = not (keep_names or may_add_crosses) and _ignores_namespaces(settings, schema)
    parser_config = create_parser_config(settings, keep_names=keep_names)
    return open_dataset(source, schema, parser_config, read_labels=read_labels, single_span=single_span)


def _ignores_namespaces(settings: Settings, schema: Schema | None) -> bool:
    """If so, a row's columns can share one namespace span, which is faster."""
    if schema is None or schema.get_names("text") or not (settings.is_linear and is_iid_supervised(settings)):
        return False
    names = [column.name for column in schema.columns] or [""]
    return FeaturePlan(FeatureConfig.from_settings(settings)).is_identity_for(names)
