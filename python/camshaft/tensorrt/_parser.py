import os
import re
from pathlib import Path

from .._errors import ArgumentError, Error, FileError
from ._basics import Scoped
from ._enums import ErrorCode, OnnxParserFlag
from ._logger import ILogger
from ._model import Model
from ._network import INetworkDefinition, item_at


class ParserError:
    def __init__(self, error: Error) -> None:
        self._error = error

    def code(self) -> ErrorCode:
        if isinstance(self._error, FileError) or "not an ONNX model" in self.desc():
            return ErrorCode.MODEL_DESERIALIZE_FAILED
        return ErrorCode.INVALID_NODE if self.node_name() else ErrorCode.UNSUPPORTED_GRAPH

    def desc(self) -> str:
        return str(self._error)

    def node(self) -> int:
        """Errors know a node by its name, and not by its number."""
        return -1

    def node_name(self) -> str:
        named = re.search(r'\bnodes? "(.*?)"', self.desc())
        return named[1] if named else ""

    def __repr__(self) -> str:
        return self.desc()


class OnnxParser(Scoped):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network = network
        self._logger = logger
        self._errors: list[ParserError] = []
        self.flags = 0

    def parse(self, model: bytes | bytearray | memoryview, path: str | None = None) -> bool:
        """External data lies beside `path`, which is the model's, or else in the working folder."""
        try:
            if self._network._model:
                raise ArgumentError("the network holds a model already\n  hint: create one for each model")
            self._network._fill(Model(bytes(model), Path(path).absolute() if path else None))
        except Error as error:
            return self._fail(error)
        return True

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        try:
            content = Path(model).read_bytes()
        except OSError as error:
            return self._fail(FileError(f"{model}: cannot be read: {error.strerror}"))
        return self.parse(content, os.fspath(model))

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError | None:
        return item_at(self._errors, index)

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags & (1 << flag))

    def _fail(self, error: Error) -> bool:
        self._errors.append(ParserError(error))
        self._logger.log(ILogger.ERROR, str(error))
        return False
