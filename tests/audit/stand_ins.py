"""Stands in for the tokenizers, configs and small models that diffusers' tests fetch from the hub.

None of them bears on where noise comes from. They need only have the shapes that the tests expect.
"""

from typing import Any

import diffusers
import tokenizers
import transformers
from PIL import Image

#: The names that were stood in for, in this process.
used: set[str] = set()

SPECIAL_TOKENS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>"}
# Qwen's models find a picture in a prompt by these ids.
QWEN_TOKENS = {
    "<|im_start|>": 151644,
    "<|im_end|>": 151645,
    "<|vision_start|>": 151652,
    "<|vision_end|>": 151653,
    "<|image_pad|>": 151655,
    "<|video_pad|>": 151656,
}
CHAT_TEMPLATE = (
    "{% for message in messages %}{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}{% endfor %}"
)

T5 = {"vocab_size": 1103, "d_model": 32, "d_ff": 37, "d_kv": 8, "num_heads": 4, "num_layers": 2}
LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 37,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
DECODER = {**LAYERS, "vocab_size": 1000, "num_key_value_heads": 4}
QWEN_TEXT = {
    **LAYERS,
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 152064,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 1, 2]},
}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "num_heads": 2, "patch_size": 14}
# By a word of the repository's name: the type of model, and its sizes.
CONFIGS: dict[str, tuple[str, dict[str, Any]]] = {
    "umt5": ("umt5", T5),
    "t5": ("t5", T5),
    "bert": ("bert", {**LAYERS, "vocab_size": 1000}),
    "llama": ("llama", {**DECODER, "hidden_size": 16}),
    "siglip": ("siglip_vision_model", {**LAYERS, "image_size": 30, "patch_size": 2}),
    "gemma3": ("gemma3", {"text_config": {**DECODER, "head_dim": 8}, "vision_config": LAYERS}),
    "qwen2vl": (
        "qwen2_vl",
        {"text_config": QWEN_TEXT, "vision_config": {**QWEN_VISION, "embed_dim": 16}},
    ),
    "qwen3vl": (
        "qwen3_vl",
        {
            "text_config": {**QWEN_TEXT, "head_dim": 8},
            "vision_config": {
                **QWEN_VISION,
                "out_hidden_size": 16,
                "deepstack_visual_indexes": [0],
            },
        },
    ),
}


def tokenizer(kind: type, name: str, **options: Any) -> Any:
    """One token for each byte."""
    extra = QWEN_TOKENS if "qwen" in name.lower() or "cosmos3" in name else {}
    tokens = [*SPECIAL_TOKENS.values(), *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    ids = {token: number for number, token in enumerate(tokens)} | extra
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", ids["</s>"])]
    )
    backend.add_special_tokens(list(extra))
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=options.get("model_max_length", 77 if "clip" in name else 512),
        chat_template=CHAT_TEMPLATE,
        **SPECIAL_TOKENS,
    )
    # A pipeline may choose its path by the tokenizer's class.
    if issubclass(kind, type(made)):
        made.__class__ = kind
    return made


def config(_: type, name: str, **options: Any) -> Any:
    for word, (model_type, sizes) in CONFIGS.items():
        if word in name.lower():
            return transformers.AutoConfig.for_model(model_type, **sizes)
    raise LookupError(f"no stand-in for {name}")


def model(kind: type, name: str, **options: Any) -> Any:
    return kind(config(kind, name)).eval()


def processor(kind: type, name: str, **options: Any) -> Any:
    if "mistral" in name.lower():
        return tokenizer(kind, name)
    if "qwen" not in name.lower():
        raise LookupError(f"no stand-in for {name}")
    kind = transformers.Qwen2VLProcessor if kind is transformers.AutoProcessor else kind
    return kind(
        image_processor=transformers.Qwen2VLImageProcessor(),
        tokenizer=tokenizer(kind, name),
        video_processor=transformers.Qwen2VLVideoProcessor(),
        chat_template=CHAT_TEMPLATE,
    )


def unet(kind: type, name: str, subfolder: str = "") -> Any:
    return kind(
        sample_size=32,
        block_out_channels=(32, 32),
        down_block_types=["DownBlock2D"] * 2,
        up_block_types=["UpBlock2D"] * 2,
        num_class_embeds=1000 if "class_cond" in subfolder else None,
    )


def with_defaults(kind: type, name: str, **options: Any) -> Any:
    return kind(**options)


def picture(url: str) -> Image.Image:
    used.add(url)
    return Image.radial_gradient("L").convert("RGB")


def install() -> None:
    """Replaces `from_pretrained` and `load_image`. Call it before a test is imported."""
    for base, make in {
        transformers.AutoTokenizer: tokenizer,
        transformers.PreTrainedTokenizerBase: tokenizer,
        transformers.AutoConfig: config,
        transformers.PreTrainedModel: model,
        transformers.AutoProcessor: processor,
        transformers.ProcessorMixin: processor,
        transformers.ImageProcessingMixin: with_defaults,
        transformers.FeatureExtractionMixin: with_defaults,
        diffusers.UNet2DModel: unet,
    }.items():

        def from_pretrained(kind: type, name: str, make: Any = make, **options: Any) -> Any:
            used.add(name)
            return make(kind, name, **options)

        base.from_pretrained = classmethod(from_pretrained)
    from tests import testing_utils

    testing_utils.load_image = diffusers.utils.load_image = picture
