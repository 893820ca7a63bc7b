"""The open documents, and the one thread that works on them.

The pipelines share caches, so they run on one thread, in the order asked. The event loop stays free
to take edits and to answer completions. An edit marks the last version stale: its waiting work
never starts, and its running work stops at the next checkpoint.
"""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from functools import partial
from itertools import count
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage
from pygls.uris import to_fs_path

from ptxtool import __version__
from ptxtool.api.batch import failure_in
from ptxtool.diagnostics.cancellation import IS_STALE, Cancelled, checkpoint
from ptxtool.dsl.imports import unchanged
from ptxtool.isa.prefixes import opcodes
from ptxtool.parser import forget_texts
from ptxtool.passes.validate.kinds import forget_names
from ptxtool.server import findings
from ptxtool.server.cursor import cursor_at
from ptxtool.server.document import Document
from ptxtool.server.settings import Settings

T = TypeVar("T")

_SETTINGS_INTERVAL = 1.0
"""Seconds between looks at the settings. Not every editor watches files, or above its folder."""
_TIDY_EVERY = 200
"""Edits. The check that follows reads every operand anew, which takes a fifth longer."""


class _Protocol(LanguageServerProtocol):
    def handle_message(self, message: RPCMessage) -> None:
        """pygls keeps a future for each edit, and never drops it."""
        super().handle_message(message)
        for key in [key for key, future in self._request_futures.items() if future.done()]:
            del self._request_futures[key]


class Session(LanguageServer):
    """The server's state."""

    def __init__(self) -> None:
        # pygls applies a partial edit by Python's idea of a line, which ends at a form feed too.
        whole = types.TextDocumentSyncKind.Full
        super().__init__("ptxtool", __version__, whole, protocol_cls=_Protocol)
        self.documents: dict[str, Document] = {}
        self.was_shut_down = False
        self._worker, self._edits = ThreadPoolExecutor(1), count(1)
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        """Settle in, once the editor is there."""
        sys.setswitchinterval(0.001)  # A completion should not wait for the worker's turn to end.
        gc.freeze()
        gc.set_threshold(50_000)  # A command may leave its garbage to the exit; a server may not.
        self._spawn(asyncio.create_task(self._watch_files()))

    def _spawn(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _watch_files(self) -> None:
        while True:
            await asyncio.sleep(_SETTINGS_INTERVAL)
            self.reread()

    def reread(self) -> None:
        """Check again each document whose settings, or imported modules, have changed on disk."""
        for uri, document in list(self.documents.items()):
            if document.settings.have_changed() or not unchanged(document.imported):
                self.update(uri)

    def update(self, uri: str) -> None:
        """Take a buffer's present text, and check it."""
        old = self.forget(uri)
        if old and not old.settings.have_changed():
            settings = old.settings
        else:
            settings = Settings(to_fs_path(uri) if uri.startswith("file:") else None)
        document = self.documents[uri] = Document(self.workspace.get_text_document(uri), settings)
        checked = self.work(document, partial(_check, document))
        self._spawn(asyncio.create_task(self._publish(document, checked)))
        if not old and document.language == "ptx":
            self._worker.submit(_warm_up, document)
        if not next(self._edits) % _TIDY_EVERY:
            self._worker.submit(_tidy)

    def forget(self, uri: str) -> Document | None:
        """Drop a document, and call off the work on it."""
        if document := self.documents.pop(uri, None):
            document.stale = True
        return document

    def work(self, document: Document, job: Callable[[], T]) -> asyncio.Future[T]:
        """Run a job on the worker. It raises `Cancelled` if the document is edited meanwhile."""

        def run() -> T:
            IS_STALE.set(lambda: document.stale)
            checkpoint()
            return job()

        return asyncio.wrap_future(self._worker.submit(Context().run, run))

    async def _publish(
        self, document: Document, checked: asyncio.Future[list[types.Diagnostic]]
    ) -> None:
        with suppress(Cancelled):
            found = await checked
            if not document.stale:
                params = types.PublishDiagnosticsParams(document.uri, found, document.version)
                self.text_document_publish_diagnostics(params)


def _check(document: Document) -> list[types.Diagnostic]:
    try:
        return findings.check(document)
    except Exception as error:  # One bad document never stops the others.
        logging.getLogger(__name__).exception("checking %s", document.uri)
        return [findings.not_checked(document, str(failure_in(document.source.name, error)))]


def _tidy() -> None:
    """Free what is kept by its text: most of that was typed once, on the way to something else."""
    forget_texts()
    forget_names()
    gc.collect()


def _warm_up(document: Document) -> None:
    """Read all the ISA table, which the first list of opcodes would have to wait for."""
    if cursor := cursor_at(document, types.Position(0, 0), local=True):
        opcodes(cursor.homes)
