from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class InfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class InfoResponse(_message.Message):
    __slots__ = ("version", "backend", "tagger", "models", "limits")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    TAGGER_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    version: str
    backend: str
    tagger: str
    models: _containers.RepeatedCompositeFieldContainer[ModelInfo]
    limits: Limits
    def __init__(self, version: _Optional[str] = ..., backend: _Optional[str] = ..., tagger: _Optional[str] = ..., models: _Optional[_Iterable[_Union[ModelInfo, _Mapping]]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("name", "hash", "architecture", "capabilities", "probes", "answer_count", "extractor", "stores", "device", "impossible_probes", "revision", "backend", "batch_items")
    class ImpossibleProbesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    ANSWER_COUNT_FIELD_NUMBER: _ClassVar[int]
    EXTRACTOR_FIELD_NUMBER: _ClassVar[int]
    STORES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    IMPOSSIBLE_PROBES_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    BATCH_ITEMS_FIELD_NUMBER: _ClassVar[int]
    name: str
    hash: str
    architecture: str
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    probes: _containers.RepeatedScalarFieldContainer[str]
    answer_count: int
    extractor: Extractor
    stores: _containers.RepeatedScalarFieldContainer[str]
    device: str
    impossible_probes: _containers.ScalarMap[str, str]
    revision: str
    backend: str
    batch_items: int
    def __init__(self, name: _Optional[str] = ..., hash: _Optional[str] = ..., architecture: _Optional[str] = ..., capabilities: _Optional[_Iterable[str]] = ..., probes: _Optional[_Iterable[str]] = ..., answer_count: _Optional[int] = ..., extractor: _Optional[_Union[Extractor, _Mapping]] = ..., stores: _Optional[_Iterable[str]] = ..., device: _Optional[str] = ..., impossible_probes: _Optional[_Mapping[str, str]] = ..., revision: _Optional[str] = ..., backend: _Optional[str] = ..., batch_items: _Optional[int] = ...) -> None: ...

class Extractor(_message.Message):
    __slots__ = ("name", "fingerprint", "feature_size", "image_size")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    FEATURE_SIZE_FIELD_NUMBER: _ClassVar[int]
    IMAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    name: str
    fingerprint: str
    feature_size: int
    image_size: int
    def __init__(self, name: _Optional[str] = ..., fingerprint: _Optional[str] = ..., feature_size: _Optional[int] = ..., image_size: _Optional[int] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("message_bytes", "items", "images", "variants", "question_characters", "image_pixels", "regions", "answers", "queued_pairs", "calls", "queued_bytes", "queue_seconds")
    MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    QUESTION_CHARACTERS_FIELD_NUMBER: _ClassVar[int]
    IMAGE_PIXELS_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    QUEUED_PAIRS_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    QUEUED_BYTES_FIELD_NUMBER: _ClassVar[int]
    QUEUE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    message_bytes: int
    items: int
    images: int
    variants: int
    question_characters: int
    image_pixels: int
    regions: int
    answers: int
    queued_pairs: int
    calls: int
    queued_bytes: int
    queue_seconds: float
    def __init__(self, message_bytes: _Optional[int] = ..., items: _Optional[int] = ..., images: _Optional[int] = ..., variants: _Optional[int] = ..., question_characters: _Optional[int] = ..., image_pixels: _Optional[int] = ..., regions: _Optional[int] = ..., answers: _Optional[int] = ..., queued_pairs: _Optional[int] = ..., calls: _Optional[int] = ..., queued_bytes: _Optional[int] = ..., queue_seconds: _Optional[float] = ...) -> None: ...

class Image(_message.Message):
    __slots__ = ("id", "encoded", "features", "store", "name")
    ID_FIELD_NUMBER: _ClassVar[int]
    ENCODED_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    id: str
    encoded: bytes
    features: Features
    store: str
    name: str
    def __init__(self, id: _Optional[str] = ..., encoded: _Optional[bytes] = ..., features: _Optional[_Union[Features, _Mapping]] = ..., store: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Features(_message.Message):
    __slots__ = ("regions", "feature_size", "values")
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    FEATURE_SIZE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    regions: int
    feature_size: int
    values: bytes
    def __init__(self, regions: _Optional[int] = ..., feature_size: _Optional[int] = ..., values: _Optional[bytes] = ...) -> None: ...

class ItemError(_message.Message):
    __slots__ = ("item", "code", "message")
    ITEM_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    item: int
    code: int
    message: str
    def __init__(self, item: _Optional[int] = ..., code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class ProbeRequest(_message.Message):
    __slots__ = ("model", "images", "items", "probes", "top_k", "neighbours", "revision", "bulk")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    model: str
    images: _containers.RepeatedCompositeFieldContainer[Image]
    items: _containers.RepeatedCompositeFieldContainer[ProbeItem]
    probes: _containers.RepeatedScalarFieldContainer[str]
    top_k: int
    neighbours: int
    revision: str
    bulk: bool
    def __init__(self, model: _Optional[str] = ..., images: _Optional[_Iterable[_Union[Image, _Mapping]]] = ..., items: _Optional[_Iterable[_Union[ProbeItem, _Mapping]]] = ..., probes: _Optional[_Iterable[str]] = ..., top_k: _Optional[int] = ..., neighbours: _Optional[int] = ..., revision: _Optional[str] = ..., bulk: bool = ...) -> None: ...

class ProbeItem(_message.Message):
    __slots__ = ("question", "image", "other_images", "relevant_regions")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    OTHER_IMAGES_FIELD_NUMBER: _ClassVar[int]
    RELEVANT_REGIONS_FIELD_NUMBER: _ClassVar[int]
    question: str
    image: int
    other_images: _containers.RepeatedScalarFieldContainer[int]
    relevant_regions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, question: _Optional[str] = ..., image: _Optional[int] = ..., other_images: _Optional[_Iterable[int]] = ..., relevant_regions: _Optional[_Iterable[int]] = ...) -> None: ...

class ProbeResponse(_message.Message):
    __slots__ = ("model_hash", "errors", "top_k", "item", "image", "label", "text", "answer", "score", "labels", "texts", "answers", "neighbours", "workers")
    MODEL_HASH_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    model_hash: str
    errors: _containers.RepeatedCompositeFieldContainer[ItemError]
    top_k: int
    item: _containers.RepeatedScalarFieldContainer[int]
    image: _containers.RepeatedScalarFieldContainer[int]
    label: _containers.RepeatedScalarFieldContainer[int]
    text: _containers.RepeatedScalarFieldContainer[int]
    answer: _containers.RepeatedScalarFieldContainer[int]
    score: _containers.RepeatedScalarFieldContainer[float]
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    texts: _containers.RepeatedScalarFieldContainer[str]
    answers: _containers.RepeatedScalarFieldContainer[str]
    neighbours: Neighbours
    workers: int
    def __init__(self, model_hash: _Optional[str] = ..., errors: _Optional[_Iterable[_Union[ItemError, _Mapping]]] = ..., top_k: _Optional[int] = ..., item: _Optional[_Iterable[int]] = ..., image: _Optional[_Iterable[int]] = ..., label: _Optional[_Iterable[int]] = ..., text: _Optional[_Iterable[int]] = ..., answer: _Optional[_Iterable[int]] = ..., score: _Optional[_Iterable[float]] = ..., labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., texts: _Optional[_Iterable[str]] = ..., answers: _Optional[_Iterable[str]] = ..., neighbours: _Optional[_Union[Neighbours, _Mapping]] = ..., workers: _Optional[int] = ...) -> None: ...

class Neighbours(_message.Message):
    __slots__ = ("k", "distance", "pair", "questions", "image_ids", "answers", "metric", "store")
    K_FIELD_NUMBER: _ClassVar[int]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    PAIR_FIELD_NUMBER: _ClassVar[int]
    QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    IMAGE_IDS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    k: int
    distance: _containers.RepeatedScalarFieldContainer[float]
    pair: _containers.RepeatedScalarFieldContainer[int]
    questions: _containers.RepeatedScalarFieldContainer[str]
    image_ids: _containers.RepeatedScalarFieldContainer[str]
    answers: _containers.RepeatedScalarFieldContainer[str]
    metric: str
    store: str
    def __init__(self, k: _Optional[int] = ..., distance: _Optional[_Iterable[float]] = ..., pair: _Optional[_Iterable[int]] = ..., questions: _Optional[_Iterable[str]] = ..., image_ids: _Optional[_Iterable[str]] = ..., answers: _Optional[_Iterable[str]] = ..., metric: _Optional[str] = ..., store: _Optional[str] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("probe", "variant")
    PROBE_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    probe: str
    variant: str
    def __init__(self, probe: _Optional[str] = ..., variant: _Optional[str] = ...) -> None: ...

class SensitivityRequest(_message.Message):
    __slots__ = ("model", "images", "items", "top_k", "on_logits", "times_input", "revision", "bulk")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    ON_LOGITS_FIELD_NUMBER: _ClassVar[int]
    TIMES_INPUT_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    model: str
    images: _containers.RepeatedCompositeFieldContainer[Image]
    items: _containers.RepeatedCompositeFieldContainer[SensitivityItem]
    top_k: int
    on_logits: bool
    times_input: bool
    revision: str
    bulk: bool
    def __init__(self, model: _Optional[str] = ..., images: _Optional[_Iterable[_Union[Image, _Mapping]]] = ..., items: _Optional[_Iterable[_Union[SensitivityItem, _Mapping]]] = ..., top_k: _Optional[int] = ..., on_logits: bool = ..., times_input: bool = ..., revision: _Optional[str] = ..., bulk: bool = ...) -> None: ...

class SensitivityItem(_message.Message):
    __slots__ = ("question", "image", "answers")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    question: str
    image: int
    answers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, question: _Optional[str] = ..., image: _Optional[int] = ..., answers: _Optional[_Iterable[str]] = ...) -> None: ...

class SensitivityResponse(_message.Message):
    __slots__ = ("model_hash", "errors", "results")
    MODEL_HASH_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    model_hash: str
    errors: _containers.RepeatedCompositeFieldContainer[ItemError]
    results: _containers.RepeatedCompositeFieldContainer[ItemSensitivity]
    def __init__(self, model_hash: _Optional[str] = ..., errors: _Optional[_Iterable[_Union[ItemError, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[ItemSensitivity, _Mapping]]] = ...) -> None: ...

class ItemSensitivity(_message.Message):
    __slots__ = ("item", "answers", "scores", "sensitivities", "boxes")
    ITEM_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITIES_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    item: int
    answers: _containers.RepeatedScalarFieldContainer[str]
    scores: _containers.RepeatedScalarFieldContainer[float]
    sensitivities: _containers.RepeatedScalarFieldContainer[float]
    boxes: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, item: _Optional[int] = ..., answers: _Optional[_Iterable[str]] = ..., scores: _Optional[_Iterable[float]] = ..., sensitivities: _Optional[_Iterable[float]] = ..., boxes: _Optional[_Iterable[float]] = ...) -> None: ...
