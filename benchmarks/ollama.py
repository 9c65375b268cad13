"""A Granite model under Ollama in Q4_0, for benchmarks/local.py to compare with."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import gguf
import psutil
from safetensors import safe_open
from transformers import AutoTokenizer
from transformers.utils import cached_file

NAME = "granite-q4"
# Ollama answers one request at a time by default, which would flatter polyroute.
PARALLEL = 8


def _add_settings(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer, folder, tokenizer):
    ids = range(len(tokenizer))
    merges = json.loads((folder / "tokenizer.json").read_bytes())["model"]["merges"]
    added = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("refact")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(ids))
    writer.add_token_types([gguf.TokenType.CONTROL if i in added else gguf.TokenType.NORMAL for i in ids])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def _interleaved(weight, heads):
    """transformers rotates the two halves of a head against each other, and GGUF its adjacent rows."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def _add_weights(writer, folder, config):
    """Q4_0 for the layers, and Q8_0 for the embedding, which is also the output layer."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    types = gguf.GGMLQuantizationType
    for file in sorted(folder.glob("model*.safetensors")):
        for name in safe_open(file, "pt").keys():  # noqa: SIM118
            weight, layer = safe_open(file, "pt").get_tensor(name).float().numpy(), name.split(".")[-2]
            weight = _interleaved(weight, heads[layer]) if layer in heads else weight
            kind = types.F32 if weight.ndim == 1 else types.Q8_0 if layer == "embed_tokens" else types.Q4_0
            writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weight, kind), raw_dtype=kind)


def write_model(model_id, root):
    """The Modelfile, with the model's own chat template. Ollama cannot convert Granite, so this does."""
    folder, weights = Path(cached_file(model_id, "config.json")).parent, root / f"{NAME}.gguf"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    config = json.loads((folder / "config.json").read_bytes())
    if not weights.exists():
        writer = gguf.GGUFWriter(weights, "granite")
        _add_settings(writer, config)
        _add_tokenizer(writer, folder, tokenizer)
        _add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    message = {"role": "user", "content": "{{ .Prompt }}"}
    template = tokenizer.apply_chat_template([message], tokenize=False, add_generation_prompt=True)
    lines = [f"FROM ./{weights.name}", f'TEMPLATE """{template}"""', "PARAMETER repeat_penalty 1"]
    (root / "Modelfile").write_text("\n".join(lines))
    return root / "Modelfile"


@contextmanager
def serving(program, model_id, root):
    """A server of its own, with the model created but not loaded. Gives its process and its base URL."""
    modelfile = write_model(model_id, root)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {"HOST": address, "NUM_PARALLEL": PARALLEL, "CONTEXT_LENGTH": 1024, "NO_CLOUD": 1}
    env = os.environ | {"HOME": str(root)} | {f"OLLAMA_{name}": str(v) for name, v in settings.items()}
    with (root / "ollama.log").open("w") as log:
        options = {"env": env, "stdout": log, "stderr": log}
        server = psutil.Popen([program, "serve"], **options)
        try:
            while server.poll() is None and subprocess.run([program, "list"], **options).returncode:
                time.sleep(0.5)
            subprocess.run([program, "create", NAME, "--file", modelfile], check=True, **options)
            yield server, f"http://{address}/v1"
        finally:
            server.terminate()
            server.wait()
