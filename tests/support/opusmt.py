"""Models of the toy language in OPUS-MT's two forms, made by Marian and by transformers."""

import io
import json
import shutil
import warnings

import sentencepiece
import torch
import yaml

from support import toy
from support.marian import marian

STEM = "opus.spm32k-spm32k"
WEIGHTS = f"{STEM}.transformer-align.model1.npz.best-perplexity.npz"
# The multilingual models write capitals for the second.
TOKENS = (">>deu<<", ">>gsw<<")
README = "* download: [opus.zip](https://example.org/OPUS-MT-models/en-de/opus-2020-02-26.zip)\n"
PREPROCESS = r"""sed -e 's/。 */. /g' \
    -e "s/’/\'/g" \
    -e 's/？/\?/g' |
sed 's/  */ /g;s/^ *//g;s/ *$//g' | spm_encode --model $2
"""


def pairs(count, seed, multilingual=False):
    for number, (source, target) in enumerate(toy.pairs(count, seed)):
        if multilingual:
            yield f"{TOKENS[number % 2]} {source}", target.upper() if number % 2 else target
        else:
            yield source, target


def segmenter(lines, size=60, **options):
    """With SentencePiece's default ids, which are not the model's."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def write_segmenters(folder, multilingual=False):
    """Gives each side's pieces."""
    sources = [source for source, _ in pairs(400, 0)]
    targets = [target for _, target in pairs(400, 0, multilingual)]
    found = []
    for name, lines in (("source.spm", sources), ("target.spm", targets)):
        (folder / name).write_bytes(segmenter(lines, 80))
        processor = sentencepiece.SentencePieceProcessor(str(folder / name))
        found.append(processor.id_to_piece(list(range(len(processor)))))
    found[0] += TOKENS if multilingual else ()
    return found


def segment(path, lines):
    processor = sentencepiece.SentencePieceProcessor(str(path))
    return [" ".join(pieces) for pieces in processor.encode(list(lines), out_type=str)]


def make_archive(folder, separate):
    """An unpacked model, with one YAML vocabulary or with two plain ones. Its zip is beside it."""
    work = folder.with_name("work")
    for each in (folder, work):
        each.mkdir()
    pieces = write_segmenters(folder)
    if separate:
        names = [f"{STEM}.src.vocab", f"{STEM}.trg.vocab"]
        for name, words in zip(names, pieces, strict=True):
            (folder / name).write_text("".join(f"{word}\n" for word in words))
    else:
        names = [f"{STEM}.vocab.yml"] * 2
        words = sorted({*pieces[0], *pieces[1], "null", "no", "1", ": ", '"', "#", "'", "?", "."})
        ids = {word: number for number, word in enumerate(words)}
        (folder / names[0]).write_text(yaml.dump(ids, allow_unicode=True))
    for side, lines in zip(("source", "target"), zip(*pairs(1500, 0), strict=True), strict=True):
        (work / side).write_text("\n".join(segment(folder / f"{side}.spm", lines)) + "\n")
    marian(
        "train",
        *("--type", "transformer", "--dim-emb", 24, "--transformer-dim-ffn", 44, "--seed", 1),
        *("--transformer-heads", 2, "--model", "model.npz", "--train-sets", "source", "target"),
        *("--vocabs", *(folder / name for name in names), "--mini-batch-words", 200),
        *("--learn-rate", 0.005, "--after", "250u", "--clip-norm", 0),
        "--tied-embeddings" if separate else "--tied-embeddings-all",
        cwd=work,
    )
    shutil.copy(work / "model.npz", folder / WEIGHTS)
    config = {"models": [WEIGHTS], "vocabs": names, "beam-size": 6, "normalize": 1}
    (folder / "decoder.yml").write_text(yaml.safe_dump(config | {"relative-paths": True}))
    (folder / "README.md").write_text(README)
    if not separate:
        (folder / "preprocess.sh").write_text(PREPROCESS)
    shutil.make_archive(folder, "zip", folder)
    return folder


def make_hugging_face(folder, updates=0, multilingual=False, separate=False, dtype=None, **changes):
    """Saves a model, trained or with large random weights, and gives it as loaded again."""
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir(exist_ok=True)
    sides = write_segmenters(folder, multilingual)
    lists = [set(side) for side in sides] if separate else [{*sides[0], *sides[1]}] * 2
    longest = max(map(len, lists))
    names = ["vocab.json", "target_vocab.json"]
    for name, words in zip(names[: 1 + separate], lists, strict=False):
        # transformers has one padding id for both sides.
        fillers = [f"filler{n}" for n in range(longest - len(words))]
        ordered = ["</s>", "<unk>", *sorted(words - {"</s>", "<unk>"}), *fillers, "<pad>"]
        (folder / name).write_text(json.dumps({word: n for n, word in enumerate(ordered)}))
    with warnings.catch_warnings(action="ignore"):
        tokenizer = MarianTokenizer(
            *(str(folder / name) for name in ("source.spm", "target.spm", names[0])),
            target_vocab_file=str(folder / names[1]) if separate else None,
            separate_vocabs=separate,
            source_lang="en",
            target_lang="gmw" if multilingual else "de",
        )
    settings = {
        **dict.fromkeys(("vocab_size", "decoder_vocab_size"), longest + 1),
        **dict.fromkeys(("pad_token_id", "decoder_start_token_id"), longest),
        **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
        **dict.fromkeys(("encoder_layers", "decoder_layers"), 1 if updates else 2),
        **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 48),
        "d_model": 32,
        "dropout": 0.0,
        "init_std": 0.1,
        "max_position_embeddings": 128,
        "activation_function": "swish",
        "scale_embedding": True,
        "share_encoder_decoder_embeddings": not separate,
    }
    torch.manual_seed(1)
    model = MarianMTModel(MarianConfig(**settings | changes))
    model.generation_config.update(num_beams=3, bad_words_ids=[[longest]], renormalize_logits=True)
    trainable = [p for name, p in model.named_parameters() if "embed_positions" not in name]
    if not updates:
        for tensor in (*trainable, model.final_logits_bias):
            tensor.data += 0.3 * torch.randn_like(tensor)
    optimizer = torch.optim.Adam(trainable, 0.005)
    for seed in range(updates):
        sources, targets = map(list, zip(*pairs(32, 100 + seed, multilingual), strict=True))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == longest] = -100
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    (model.to(dtype) if dtype else model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return MarianMTModel.from_pretrained(folder, dtype=torch.float32).eval(), tokenizer


def generate(model, tokenizer, lines, **options):
    batch = tokenizer(lines, padding=True, return_tensors="pt")
    output = model.generate(**batch, max_new_tokens=30, **options)
    return tokenizer.batch_decode(output, skip_special_tokens=True)
