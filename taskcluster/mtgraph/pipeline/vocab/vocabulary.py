"""Text to token ids and back."""

import codecs
import hashlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import sentencepiece
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from mtgraph.contract.artifacts import JOINT_VOCABULARY, vocabulary_files
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.io.files import write_bytes

# Our fields in SentencePiece's model message, which its own readers skip.
_EXTENSIONS = {
    # A piece that starts every line, such as a multilingual model's language token.
    "prefix": 200,
    # JSON: for each language, the characters that its training text uses, the commonest first.
    "alphabets": 201,
    # JSON: for each language, the words that have a capital only where they open a sentence.
    "openers": 202,
}


def _extensions_message() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="mtgraph.proto")
    fields = file.message_type.add(name="Extensions").field
    for name, number in _EXTENSIONS.items():
        fields.add(name=name, number=number, type="TYPE_BYTES", label="LABEL_OPTIONAL")
    return message_factory.GetMessages([file])["Extensions"]


# It reads those fields from a model's bytes, and its own bytes can be joined to a model's.
Extensions = _extensions_message()
Piece = ModelProto.SentencePiece


def load_processor(
    content: bytes, path: Path, problem: str = "is not a SentencePiece model"
) -> sentencepiece.SentencePieceProcessor:
    processor = sentencepiece.SentencePieceProcessor()
    try:
        processor.LoadFromSerializedProto(content)
        # SentencePiece passes over some damage, such as a piece that is not UTF-8.
        processor.id_to_piece(list(range(len(ModelProto.FromString(content).pieces))))
    except (DecodeError, OSError, RuntimeError, ValueError):
        raise MtgraphError(f"{path} {problem}. Copy the model again.") from None
    return processor


class Vocabulary:
    def __init__(self, path: Path, content: bytes | None = None) -> None:
        """Given the file's `content`, `path` only names it in messages."""
        self.path = path
        self.content = path.read_bytes() if content is None else content
        self._processor = load_processor(self.content, path)
        self.eos_id: int = self._processor.eos_id()
        self.unk_id: int = self._processor.unk_id()
        if self.eos_id < 0:
            raise MtgraphError(f"{path} has no end-of-sentence piece. Build it with --eos_id=0.")
        self._extensions = Extensions.FromString(self.content)
        prefix = self._extensions.prefix.decode(errors="replace")
        self.prefix_ids: list[int] = [self._processor.piece_to_id(prefix)] if prefix else []

    def __reduce__(self) -> tuple[type[Self], tuple[Path, bytes]]:
        return type(self), (self.path, self.content)

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    @cached_property
    def pieces(self) -> list[str]:
        return self._processor.id_to_piece(list(range(len(self))))

    @cached_property
    def ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self.pieces)}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for vocabularies that give the same ids to the same pieces."""
        return hashlib.sha256("\n".join(self.pieces).encode()).hexdigest()

    @cached_property
    def suppressed_ids(self) -> list[int]:
        """What a decoder must not emit, as in Marian: the unknown piece and control bytes."""
        controls = (self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in range(32))
        return sorted({self.unk_id, *controls})

    @cached_property
    def partial_bytes(self) -> dict[int, int]:
        """By id, the byte pieces that are only a part of a character."""
        ids = {self._processor.piece_to_id(f"<0x{byte:02X}>"): byte for byte in range(128, 256)}
        return {number: byte for number, byte in ids.items() if self._processor.is_byte(number)}

    @cached_property
    def forced_pieces(self) -> list[str]:
        typed = zip(self.pieces, ModelProto.FromString(self.content).pieces, strict=True)
        return [text for text, piece in typed if piece.type == Piece.USER_DEFINED]

    @cached_property
    def commonest_first(self) -> list[int]:
        """The ids of the ordinary pieces, by the scores that SentencePiece gave them."""
        pieces = ModelProto.FromString(self.content).pieces
        ordinary = (number for number, piece in enumerate(pieces) if piece.type == Piece.NORMAL)
        return sorted(ordinary, key=lambda number: -pieces[number].score)

    @cached_property
    def alphabets(self) -> dict[str, str]:
        """A joint vocabulary's pieces do not tell which language has a character. This does."""
        return self._by_language(self._extensions.alphabets)

    @cached_property
    def openers(self) -> dict[str, frozenset[str]]:
        listed = self._by_language(self._extensions.openers)
        return {language: frozenset(words.split()) for language, words in listed.items()}

    def _by_language(self, field: bytes) -> dict[str, str]:
        try:
            found = dict(json.loads(field or b"{}"))
            return {language: str(text) for language, text in found.items()}
        except (TypeError, ValueError):
            raise MtgraphError(f"{self.path} is damaged. Copy the model's .spm again.") from None

    def has_pieces_for(self, text: str) -> bool:
        """Whether it is spelt without bytes and without the unknown piece."""
        ids = self._processor.encode(text)
        return self.unk_id not in ids and not any(map(self._processor.is_byte, ids))

    def encode(self, lines: Sequence[str], threads: int | None = None) -> list[list[int]]:
        """Each line's ids, ending with the end-of-sentence id. Any but a blank line's start with
        `prefix_ids`."""
        if len(lines) > 1:
            encoded = self._processor.encode(list(lines), add_eos=True, num_threads=threads)
        else:  # For a list it starts threads, which takes longer than one line does.
            encoded = [self._processor.encode(line, add_eos=True) for line in lines]
        if self.prefix_ids:
            return [self.prefix_ids + ids if len(ids) > 1 else ids for ids in encoded]
        return encoded

    def decode(self, ids: Sequence[int]) -> str:
        """Byte pieces that complete no character are left out."""
        return self._processor.decode(self.without_stray_bytes(ids)) if ids else ""

    def spellings(self, ids: Sequence[int]) -> list[str]:
        """Each piece's text. Of the bytes of one character, the last has it and the others none."""
        decoder, partial = codecs.getincrementaldecoder("utf-8")("ignore"), self.partial_bytes
        return [
            decoder.decode(bytes([partial[n]])) if n in partial else self._texts[n] for n in ids
        ]

    @cached_property
    def _texts(self) -> list[str]:
        texts = [piece.replace("\u2581", " ") for piece in self.pieces]
        for byte in range(128):
            if self._processor.is_byte(number := self._processor.piece_to_id(f"<0x{byte:02X}>")):
                texts[number] = chr(byte)
        for number in (self.unk_id, *self.prefix_ids):
            texts[number] = "\ufffd"
        return texts

    def without_stray_bytes(self, ids: Sequence[int]) -> list[int]:
        kept: list[int] = []
        for are_bytes, run in itertools.groupby(ids, self.partial_bytes.__contains__):
            if are_bytes:
                whole = bytes(map(self.partial_bytes.__getitem__, run)).decode(errors="ignore")
                kept += (self.ids[f"<0x{byte:02X}>"] for byte in whole.encode())
            else:
                kept += run
        return kept


@dataclass(frozen=True)
class Vocabularies:
    """A model's two sides. With a joint vocabulary they are one object."""

    source: Vocabulary
    target: Vocabulary

    @classmethod
    def load(cls, source: Path, target: Path) -> Self:
        first = Vocabulary(source)
        return cls(first, first if target == source else Vocabulary(target))

    @classmethod
    def in_folder(cls, folder: Path, src: str, trg: str) -> Self:
        names = vocabulary_files(src, trg, split=not (folder / JOINT_VOCABULARY).exists())
        return cls.load(folder / names[0], folder / names[-1])

    @property
    def split(self) -> bool:
        return self.source is not self.target

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.source), len(self.target)

    @property
    def fingerprints(self) -> list[str]:
        return [self.source.fingerprint, self.target.fingerprint]

    def encode_flat(self, rows: Sequence[Sequence[str]]) -> list[tuple[NDArray[Any], list[int]]]:
        """Each side's ids end to end, and its lines' lengths. It takes one core."""
        sides = []
        for side, vocabulary in enumerate((self.source, self.target)):
            lines = vocabulary.encode([row[side] for row in rows], threads=1)
            ids = np.fromiter(itertools.chain.from_iterable(lines), dtype=np.int32)
            sides.append((ids, list(map(len, lines))))
        return sides

    def save(self, folder: Path, src: str, trg: str) -> None:
        names = vocabulary_files(src, trg, self.split)
        for name, vocabulary in zip(names, (self.source, self.target), strict=False):
            write_bytes(folder / name, vocabulary.content)
