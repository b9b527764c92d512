"""Each model's options with their defaults, and what a checkpoint remembers."""

from typing import Annotated, Any, Literal

import msgspec

from ..errors import UsageError, listed, one_of, warn

_LEAST_SIDE = 33  # so that the coarsest map has more than one cell

Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]


class Settings(msgspec.Struct, omit_defaults=True):
    """What a model has no use for is None."""

    task: str
    model: str
    backbone: str | None = None
    pretrained: bool | None = None
    channels: Count | None = None
    size: int | tuple[int, int] | None = None
    crop: int | None = None
    voxel_size: Positive | None = None
    up: tuple[float, float, float] | None = None
    color: bool | None = None
    protocol: Literal["paper", "all-classes"] | None = None
    scheme: str | None = None
    site: str | None = None
    positive_radius: Positive | None = None
    negatives: Count | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    schedule: Literal["constant", "cosine"] | None = None
    augment: bool | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None
    outputs: tuple[str, ...] = ()
    """The names of the classes, or of the sites, that the training runs have."""
    architecture: dict[str, Any] | None = None
    """What rebuilds the backbone without a download. The backbone fills it in when it is first made."""

    def __post_init__(self) -> None:
        # Not a constraint on the type: in a union with a tuple, one crashes msgspec.
        sides = [*(self.size if isinstance(self.size, tuple) else [self.size]), self.crop]
        if any(side is not None and side < _LEAST_SIDE for side in sides):
            raise UsageError(f"size and crop must be at least {_LEAST_SIDE} pixels")


def _trained(epochs: int, batch_size: int, learning_rate: float, schedule: str, **more: Any) -> dict[str, Any]:
    loop = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate, "schedule": schedule}
    return loop | {"augment": True, "seed": 0} | more


def _camera(backbone: str, size: Any = 224) -> dict[str, Any]:
    return {"backbone": backbone, "pretrained": True, "size": size}


_SPLIT = {"protocol": "paper", "scheme": "paper"}
_PLACE, _RESNET, _DINO = (
    _trained(10, 4, 1e-5, "constant", negatives=10, positive_radius=10),
    "resnet18",
    "facebook/dinov2-small",
)
_CLOUD = {"channels": 256, "voxel_size": 1.0, "up": None, "epochs": 30}
_POSE = _trained(100, 16, 2e-4, "cosine", channels=2048, site=None) | _camera("resnet34", (480, 573))

# A task's first model is its default.
MODELS: dict[str, dict[str, dict[str, Any]]] = {
    "image-seg": {
        "upernet": _trained(30, 16, 1e-3, "constant", channels=256, crop=None) | _camera("resnet34") | _SPLIT
    },
    "lidar-seg": {
        "minkunet": _trained(30, 8, 2e-3, "cosine", channels=32, voxel_size=0.5, up=None, color=False) | _SPLIT
    },
    "place": {
        "gem": _PLACE | _camera(_RESNET),
        "convap": _PLACE | _camera(_RESNET) | {"channels": 512},
        "mixvpr": _PLACE | _camera(_RESNET) | {"channels": 256},
        "salad": _PLACE | _camera(_DINO) | {"channels": 128},
        "anyloc": _camera(_DINO) | {"seed": 0},
        "minkloc3d": _PLACE | _CLOUD | {"learning_rate": 1e-4},
        "fusion": _PLACE | _camera(_RESNET) | _CLOUD,
    },
    "pose": {"posenet": _POSE, "atloc": _POSE, "geometric": {"size": (768, 918), "site": None, "seed": 0}},
}


def chosen_settings(task: str, model: str | None, options: dict[str, Any]) -> Settings:
    """The model's defaults, under the `options` that are not None."""
    models = MODELS[one_of(task, MODELS, "the task to train")]
    model = one_of(model or next(iter(models)), models, f"the model for {task}")
    given = {name: value for name, value in options.items() if value is not None}
    known = {name for others in MODELS.values() for defaults in others.values() for name in defaults}
    if unknown := set(given) - known:
        raise UsageError(f"there is no option {listed(sorted(unknown))}; {model} has {listed(models[model])}")
    if unused := [name for name in given if name not in models[model]]:
        warn(f"{model} has no use for {listed(unused)}")
    # A crop is of the whole image, unless a size comes with it.
    defaults = models[model] | ({"size": None} if "crop" in given and "crop" not in unused else {})
    try:
        values = {name: given.get(name, default) for name, default in defaults.items()}
        return msgspec.convert(values | {"task": task, "model": model}, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(f"an option cannot be used: {str(error).replace('$.', '')}") from None


def input_shape(settings: Settings) -> tuple[int, int]:
    """The height and width of what the network sees at once."""
    size = settings.crop or settings.size
    assert size is not None
    return (size, size) if isinstance(size, int) else size
