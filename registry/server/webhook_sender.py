"""Sends the log's entries to the webhooks: in order for each, and at least once.

Every worker of every server runs a sender. A lease in a webhook's row lets one of them call it at a time. The lease is
taken and given back in two short transactions, so no lock is held during a call.
"""

import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from registry.index import log, webhooks
from registry.index.webhooks import Hook
from registry.records.errors import RegistryError
from registry.records.log import Entry, now
from registry.records.webhook_hosts import Address, listed_address
from registry.records.webhooks import Delivery
from registry.service import webhook_call
from registry.service.context import Context
from registry.store import webhook_positions

_log = logging.getLogger("registry.webhooks")
_POLL_SECONDS = 0.5
_NO_HOSTS_POLL_SECONDS = 5  # such a server only records why nothing is sent
_LEASE_SECONDS = 2 * webhook_call.CALL_SECONDS
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1, 300
_CLOSE_SECONDS = 3
_SKIP_ENTRIES = 1000
_NOT_LISTED = "not sent: a server does not list its host with --webhook-host"


class WebhookSender:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lease = secrets.token_hex(8)
        self._closed = threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._threads: dict[int, threading.Thread] = {}
        """A thread for each webhook that has work, so that a slow receiver delays no other."""
        self._last_failure = ""

    def start(self) -> None:
        self._poller.start()

    def close(self) -> None:
        """Give running calls a moment to end. Those that do not are made again by the next server."""
        self._closed.set()
        deadline = time.monotonic() + _CLOSE_SECONDS
        if self._poller.is_alive():
            self._poller.join(_CLOSE_SECONDS)
        threads = list(self._threads.values())
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        if any(thread.is_alive() for thread in threads):
            with self._failures_logged(), self._context.database.write() as connection:
                webhooks.release(connection, self._lease)

    def _poll(self) -> None:
        while not self._closed.wait(_POLL_SECONDS if self._context.webhook_hosts else _NO_HOSTS_POLL_SECONDS):
            with self._failures_logged():
                self._start_due()

    def _start_due(self) -> None:
        """Only reads while there is nothing to do, so that writers do not wait for it."""
        self._threads = {key: thread for key, thread in self._threads.items() if thread.is_alive()}
        with self._context.database.read() as connection:
            head = log.head(connection)
            due = [hook for hook in webhooks.every(connection) if hook.id not in self._threads and hook.is_due(now())]
            waiting = [hook for hook in due if hook.position < head and webhooks.next_entry(connection, hook)]
        for hook in waiting:
            if listed_address(hook.definition.url, self._context.webhook_hosts):
                thread = threading.Thread(target=self._send_backlog, args=(hook.id,), daemon=True)
                thread.start()
                self._threads[hook.id] = thread
            elif not (hook.last and hook.last.message == _NOT_LISTED):
                self._record_not_listed(hook)
        # Otherwise each poll would read ever more entries that a webhook does not want.
        if skipped := {hook.id: head for hook in due if hook not in waiting and head - hook.position >= _SKIP_ENTRIES}:
            with self._context.database.write() as connection:
                webhooks.advance(connection, skipped)

    def _record_not_listed(self, hook: Hook) -> None:
        """Takes no lease and starts no back-off, which would hold up a server that does list the host."""
        with self._context.database.write() as connection:
            if webhooks.with_id(connection, hook.id) != hook:
                return
            webhooks.set_state(connection, hook.id, last=Delivery(now(), False, _NOT_LISTED))
        _log.warning("webhook %s: %s", hook.name, _NOT_LISTED)

    def _send_backlog(self, webhook_id: int) -> None:
        with self._failures_logged():
            while not self._closed.is_set() and (claimed := self._claim(webhook_id)):
                hook, entry, address = claimed
                secret = hook.definition.secret
                answer = webhook_call.call(address, secret, _message_id(hook, entry), entry.action, entry.at, entry)
                _log.info("webhook %s: entry %d: %s", hook.name, entry.seq, answer.delivery.message)
                if not self._record(hook, entry, *answer):
                    return

    def _claim(self, webhook_id: int) -> tuple[Hook, Entry, Address] | None:
        self._context.consistency.check_read()  # an old backup would call webhooks that were removed since
        with self._context.database.write() as connection:
            hook = webhooks.with_id(connection, webhook_id)
            if not (hook and hook.is_due(now()) and (entry := webhooks.next_entry(connection, hook))):
                return None
            if not (address := listed_address(hook.definition.url, self._context.webhook_hosts)):
                return None
            until = now() + timedelta(seconds=_LEASE_SECONDS)
            webhooks.set_state(connection, hook.id, lease=self._lease, lease_until=until)
        return hook, entry, address

    def _record(self, hook: Hook, entry: Entry, delivery: Delivery, wait: timedelta) -> bool:
        """Record the result and give the lease back. Returns True if the next entry may follow."""
        with self._context.database.write() as connection:
            current = webhooks.with_id(connection, hook.id)
            if not current or current.lease != self._lease:  # it was removed, or another sender has taken over
                return False
            webhooks.set_state(connection, hook.id, lease=None, lease_until=None)
            if not delivery.ok:
                retry_at = None if delivery.is_gone else now() + max(retry_delay(hook.failures), wait)
                webhooks.set_state(connection, hook.id, last=delivery, failures=hook.failures + 1, retry_at=retry_at)
                return False
            webhooks.set_state(connection, hook.id, last=delivery, failures=0, retry_at=None)
            webhooks.advance(connection, {hook.id: entry.seq})
            # If the database is lost, the number of an entry that the journal lacks goes to another entry.
            durable = min(entry.seq, log.journaled(connection))
        webhook_positions.save(self._context.objects, hook.id, durable)
        self._last_failure = ""
        return True

    @contextmanager
    def _failures_logged(self) -> Iterator[None]:
        """The next poll tries again, so a failure that lasts is logged only once."""
        try:
            yield
        except Exception as error:
            if str(error) != self._last_failure:
                _log.error("webhooks: %s", error, exc_info=not isinstance(error, RegistryError | OSError))
            self._last_failure = str(error)


def retry_delay(earlier_failures: int) -> timedelta:
    return timedelta(seconds=min(_FIRST_RETRY_SECONDS * 2 ** min(earlier_failures, 20), _LONGEST_RETRY_SECONDS))


def _message_id(hook: Hook, entry: Entry) -> str:
    """The same for each attempt. The time tells apart two entries that a restore from backup gave one number."""
    return "msg_" + hashlib.sha256(f"{hook.id} {entry.seq} {entry.at.timestamp()}".encode()).hexdigest()[:32]
