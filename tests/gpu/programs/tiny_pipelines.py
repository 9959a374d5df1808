"""Saves tiny pipelines of diffusers with random weights: `tiny_pipelines.py NAME FOLDER`."""

import sys

import diffusers
import tokenizers
import torch
import transformers

WORDS = ["<pad>", "</s>", "<unk>", "a", "cat"]
TEXT = {"vocab_size": len(WORDS), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2, **TEXT}


def tokenizer():
    model = tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>")
    splitter = tokenizers.Tokenizer(model)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="<pad>", eos_token="</s>", model_max_length=8
    )


def clip():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    return transformers.CLIPTextModel(
        transformers.CLIPTextConfig(num_hidden_layers=1, **sizes, **TEXT)
    )


def vae(**options):
    return diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4, **options)


def stable_diffusion():
    unet = diffusers.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(16,),
        down_block_types=("CrossAttnDownBlock2D",),
        up_block_types=("CrossAttnUpBlock2D",),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=16,
        attention_head_dim=2,
    )
    scheduler = diffusers.EulerAncestralDiscreteScheduler(steps_offset=1)
    parts = vae(), clip(), tokenizer(), unet, scheduler
    return diffusers.StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False)


def flux():
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=16,
        pooled_projection_dim=16,
        axes_dims_rope=(4, 4, 8),
    )
    t5 = transformers.T5EncoderModel(transformers.T5Config(**T5))
    texts = clip(), tokenizer(), t5, tokenizer()
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    return diffusers.FluxPipeline(scheduler, vae(shift_factor=0.1), *texts, transformer)


def modular_flux():
    pipeline = diffusers.FluxAutoBlocks().init_pipeline()
    parts = flux().components.items()
    pipeline.update_components(**{name: part for name, part in parts if part is not None})
    return pipeline


def latent_diffusion():
    """It draws on the CPU, and so refuses a GPU's generator."""
    sizes = {"block_out_channels": (8,), "norm_num_groups": 4}
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    unet = diffusers.UNet2DModel(sample_size=16, **blocks, **sizes)
    return diffusers.LDMPipeline(diffusers.VQModel(**sizes), unet, diffusers.DDIMScheduler())


def wan():
    transformer = diffusers.WanTransformer3DModel(
        num_attention_heads=2, attention_head_dim=16, text_dim=16, ffn_dim=16, num_layers=1
    )
    return diffusers.WanPipeline(
        tokenizer=tokenizer(),
        text_encoder=transformers.UMT5EncoderModel(transformers.UMT5Config(**T5)),
        transformer=transformer,
        vae=diffusers.AutoencoderKLWan(base_dim=4, dim_mult=[1, 1, 1, 1], num_res_blocks=1),
        scheduler=diffusers.UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True
        ),
    )


name, folder = sys.argv[1:]
torch.manual_seed(0)
globals()[name]().save_pretrained(folder)
