"""Changes to a test's own set-up: those that it needs, and those that reach another draw."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import diffusers
import torch
from PIL import Image


@dataclass
class Setup:
    """A built pipeline. `renderer` is what gets checked: as a rule, the pipeline itself."""

    tester: Any
    pipe: Any
    renderer: Callable[..., object]
    inputs: dict[str, Any]


Change = Callable[[Setup], None]

PICTURE = Image.radial_gradient("L").convert("RGB").resize((16, 16))
SOUND = torch.arange(40.0).sin().repeat(2, 1)


def passing(**inputs: Any) -> Change:
    return lambda setup: setup.inputs.update(inputs)


def with_small_tiles(setup: Setup) -> None:
    """The test's video is smaller than one of the decoder's tiles, and so comes out blank."""
    vae = setup.pipe.vae
    vae.kernel = vae.stride = (8, 16, 16)
    vae.tile_overlap_t = vae.tile_overlap_h = vae.tile_overlap_w = 0


def with_small_reference(setup: Setup) -> None:
    """The pipeline would scale its reference picture up to a million pixels."""
    sys.modules[type(setup.pipe).__module__].calculate_dimensions = {
        "QwenImageEditPipeline": lambda *_: (32, 32, None),
        "QwenImageEditPlusPipeline": lambda *_: (32, 32),
    }[type(setup.pipe).__name__]


def with_small_depth_input(setup: Setup) -> None:
    processor = setup.pipe.feature_extractor
    setup.pipe.feature_extractor = type(processor)(size={"height": 32, "width": 32})


def inverting_first(setup: Setup) -> None:
    """LEDITS++ draws its noise in `invert`, which must come before each call."""
    inversion = setup.tester.get_dummy_inversion_inputs("cpu")
    inversion.update(image=inversion["image"][0], num_inversion_steps=4)

    def invert_and_edit(generator: torch.Generator, **inputs: Any) -> object:
        setup.pipe.invert(**inversion | {"generator": generator})
        return setup.pipe(**inputs)

    setup.renderer = invert_and_edit


def with_whole_vocabulary(setup: Setup) -> None:
    """The test cuts the embeddings to the number of tokens, but the stand-in's ids have a gap."""
    ids = setup.pipe.tokenizer.get_vocab().values()
    setup.pipe.text_encoder.resize_token_embeddings(max(ids) + 1, mean_resizing=False)


def encoding(inputs: dict[str, Any], **vae_config: Any) -> Change:
    """Passes something to encode. The test never does, so its encoder has other sizes."""

    def change(setup: Setup) -> None:
        setup.pipe.vae = setup.pipe.vae.from_config(
            {**setup.pipe.vae.config, **vae_config, "_use_default_values": []}
        )
        setup.inputs.update(inputs)

    return change


def rendering_views(setup: Setup) -> None:
    """The test stops at Shap-E's latents."""
    renderer = setup.pipe.shap_e_renderer
    renderer.decode_to_image = functools.partial(renderer.decode_to_image, ray_batch_size=320)
    setup.inputs.update(output_type="np", frame_size=4)


def with_latent_conditions(setup: Setup) -> None:
    setup.pipe.controlnet = diffusers.SparseControlNetModel.from_config(
        setup.pipe.controlnet.config,
        conditioning_channels=4,
        use_simplified_condition_embedding=True,
    )


def with_classes(setup: Setup) -> None:
    setup.pipe.unet = setup.tester.get_dummy_components(class_cond=True)["unet"]


def with_sde_scheduler(setup: Setup) -> None:
    setup.pipe.scheduler = diffusers.DPMSolverSDEScheduler.from_config(setup.pipe.scheduler.config)


#: By pipeline, what it needs to render a picture at all, or in good time.
REPAIRS: dict[str, Change] = {
    "AllegroPipeline": with_small_tiles,
    "AnimateDiffSDXLPipeline": passing(height=32, width=32, num_frames=2),
    "JoyImageEditPipeline": with_whole_vocabulary,
    "JoyImageEditPlusPipeline": with_whole_vocabulary,
    # The test's one step is the last of the schedule, which has almost no noise.
    "KandinskyV22PriorEmb2EmbPipeline": passing(num_inference_steps=4),
    "Kandinsky5I2IPipeline": passing(max_sequence_length=512),
    "LEditsPPPipelineStableDiffusion": inverting_first,
    "LEditsPPPipelineStableDiffusionXL": inverting_first,
    "QwenImageEditPipeline": with_small_reference,
    "QwenImageEditPlusPipeline": with_small_reference,
    "StableDiffusionDepth2ImgPipeline": with_small_depth_input,
}

#: By pipeline, further cases. Each reaches a draw that has no `generator=` in the source.
VARIANTS: dict[str, dict[str, Change]] = {
    "AceStepPipeline": {
        "reference_audio": encoding({"reference_audio": SOUND}, encoder_hidden_size=16),
        "src_audio": encoding(
            {
                "src_audio": SOUND,
                "task_type": "repaint",
                "repainting_start": 1,
                "repainting_end": 4,
            },
            encoder_hidden_size=16,
        ),
    },
    "AnimateDiffSparseControlNetPipeline": {"simplified_embedding": with_latent_conditions},
    "ConsistencyModelPipeline": {"class_conditional": with_classes},
    "OmniGenPipeline": {
        "input_images": encoding(
            {"prompt": "<img><|image_1|></img>", "input_images": [PICTURE]},
            down_block_types=["DownEncoderBlock2D"] * 4,
        )
    },
    "ShapEPipeline": {"rendered": rendering_views},
    "ShapEImg2ImgPipeline": {"rendered": rendering_views},
    "SkyReelsV2DiffusionForcingPipeline": {
        "addnoise_condition": passing(
            addnoise_condition=20, num_frames=17, base_num_frames=9, overlap_history=3
        )
    },
    "SkyReelsV2DiffusionForcingImageToVideoPipeline": {
        "addnoise_condition": passing(addnoise_condition=20)
    },
    "SkyReelsV2DiffusionForcingVideoToVideoPipeline": {
        "addnoise_condition": passing(addnoise_condition=20)
    },
    "StableDiffusionPipeline": {"sde_scheduler": with_sde_scheduler},
}
