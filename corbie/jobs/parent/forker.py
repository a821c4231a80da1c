"""The parent's side of the template process, and of the temporary directory that it works in.

Once a cleaner of /tmp has removed that directory, any user can put a directory or a link under its
name. So the name is trusted only while `is_private` holds.
"""

import fcntl
import itertools
import os
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

from corbie.core.encoding import Stored, pack
from corbie.core.errors import CorbieError
from corbie.jobs.parent import crashes
from corbie.jobs.parent.crashes import Crash
from corbie.jobs.parent.launch import TemplateProcess, launch, make_root
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import Kill, LoadNetwork, WorkerConfig
from corbie.platform import resources, system
from corbie.platform.files import is_private, remove_tree
from corbie.sandbox.cache import cache_directory

OUT_OF_TIME = Crash("the worker process ran out of time")

_REPORT_BYTES_MAX = 4096


class WorkerProcess:
    """A worker process, and our end of its socket."""

    def __init__(self, number: int, connection: socket.socket, template: "_TemplateHandle") -> None:
        self.number = number
        self.connection = connection
        self.template = template
        self.earlier_oom_kills = resources.out_of_memory_kills()
        self.exit_code: int | None = None


class Forker:
    """Makes and kills workers for any number of pools, from any thread.

    A template that dies is started again, and a temporary directory that is removed is made again.
    `jobs_max` is the bound that all those pools share.
    """

    def __init__(self, jobs_max: int | None = None) -> None:
        system.require_linux()
        system.require_address_space()
        self.jobs_max = jobs_max
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)
        try:
            self._template = _TemplateHandle(launch())
        except OSError as error:
            raise CorbieError(f"cannot start workers: {error.filename}: {error.strerror}") from None
        self._root = self._template.root
        self._root_lock = _lock_against_cleaners(self._root)
        self._root_status = os.fstat(self._root_lock)
        self._parent_owner = self.root.parent.stat().st_uid

    @property
    def root(self) -> Path:
        """A private directory that is removed when this process ends, however it ends."""
        return Path(self._root)

    def restored_root(self) -> Path:
        """`root`, made again if need be. It moves if another user took its name. Raises OSError."""
        with self._lock:
            if not is_private(self._root):
                if not _remake_root(self._root, self._parent_owner):
                    self._root = make_root()
                lock = _lock_against_cleaners(self._root)
                os.close(self._root_lock)
                self._root_lock, self._root_status = lock, os.fstat(lock)
            return self.root

    def fork(self, protected: list[str], policy: Policy) -> WorkerProcess:
        """A new worker. No job of it reaches the paths in `protected`. Raises OSError."""
        with self._lock:
            self.restored_root()
            self._template.read_reports()
            if self._template.has_ended or self._template.root != self._root:
                self._restart()
            ours = [self._root, os.path.realpath(cache_directory())]
            config = WorkerConfig(next(self._numbers), [*protected, *ours], policy)
            connection, theirs = socket.socketpair()
            connection.setblocking(False)
            child = WorkerProcess(config.worker, connection, self._template)
            self._template.children[child.number] = child
            with theirs:
                self._template.send(config, theirs.fileno())
            return child

    def has_directory(self, child: WorkerProcess) -> bool:
        """Whether a worker's own directory is still there. Landlock would bar it from a new one."""
        try:  # One call shows both that it exists and that it is in our root.
            above = os.lstat(f"{child.template.root}/{child.number}/..")
        except OSError:
            return False
        return os.path.samestat(above, self._root_status)

    def kill(self, child: WorkerProcess) -> None:
        with self._lock:
            if child.template.children.pop(child.number, None):
                child.template.send(Kill(child.number))

    def cause_of_death(self, child: WorkerProcess) -> Crash | None:
        """None until the worker is known to be dead, with all the programs that it started."""
        with self._lock:
            template = child.template
            template.read_reports()
        if child.exit_code == -signal.SIGALRM:  # Its own `alarm` went off.
            return OUT_OF_TIME
        if child.exit_code is not None:
            process, code = "worker", child.exit_code
        elif not template.has_ended:
            return None
        elif template.failure:
            return Crash("the template process, which starts workers, crashed", template.failure)
        else:
            process, code = "template", template.exit_code
        is_out = resources.out_of_memory_kills() > child.earlier_oom_kills
        return crashes.from_exit(process, code, was_out_of_memory=is_out)

    def load_network(self) -> None:
        if not self._template.has_network:
            with self._lock:
                self._template.has_network = True
                self._template.send(LoadNetwork())

    def close(self) -> None:
        """Returns when every worker, program and temporary file is gone."""
        with self._lock:
            self._template.end()
            if is_private(self._root):
                remove_tree(self._root)
            if self._root_lock >= 0:
                os.close(self._root_lock)
                self._root_lock = -1

    def _restart(self) -> None:
        self._template.end()
        self._template = _TemplateHandle(TemplateProcess(self._root))


class _TemplateHandle:
    """One template process and its keeper, whose module lists the messages that they send."""

    def __init__(self, launched: TemplateProcess) -> None:
        self.root = launched.root
        self.children: dict[int, WorkerProcess] = {}
        """The workers that have not been killed or reported dead."""
        self.has_network = False
        self.has_ended = False
        self.failure = ""
        self.exit_code = 0
        self._keeper = launched.pid
        self._control = socket.socket(fileno=launched.descriptor)
        self._control.setblocking(True)
        self._is_ready = False

    def send(self, command: Stored, *descriptors: int) -> None:
        """If the template has died, so have its workers, and their sockets say so."""
        if not self.has_ended:
            with suppress(ConnectionError):
                socket.send_fds(self._control, [pack(command)], descriptors)

    def read_reports(self) -> None:
        while not self.has_ended:
            try:
                report = self._control.recv(_REPORT_BYTES_MAX, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except ConnectionResetError:  # It died with commands unread. Its reports still follow.
                continue
            match report.decode(errors="replace").split(" ", 1):
                case ["ready"]:
                    self._is_ready = True
                case ["failed", text]:
                    self.failure = text
                case ["exited", numbers]:
                    number, code = map(int, numbers.split())
                    if child := self.children.pop(number, None):
                        child.exit_code = code
                    elif not number:
                        self.exit_code = self.exit_code or code
                case _:
                    self._wait()

    def end(self) -> None:
        self.read_reports()
        if not self.has_ended:
            with suppress(OSError):
                if not self._is_ready:  # It has no workers, and may be compiling.
                    os.kill(self._keeper, signal.SIGTERM)
                self._control.shutdown(socket.SHUT_RDWR)  # A fork of ours may hold it open too.
            self._wait()

    def _wait(self) -> None:
        self.has_ended = True
        self._control.close()
        with suppress(ChildProcessError):
            code = os.waitstatus_to_exitcode(os.waitpid(self._keeper, 0)[1])
            self.exit_code = code or self.exit_code


def _remake_root(root: str, parent_owner: int) -> bool:
    """Make it again, with `TMPDIR` if that went too. False if someone else has taken its name.

    Raises OSError if `TMPDIR` has become a link, or belongs neither to us nor to its first owner.
    """
    parent = os.path.dirname(root)
    if not os.path.lexists(parent):
        os.mkdir(parent, 0o700)
    is_trusted = os.lstat(parent).st_uid in (parent_owner, os.geteuid())
    if not is_trusted or os.path.realpath(parent) != parent:
        raise PermissionError(0, "it was replaced by a link or by another user's directory", parent)
    try:
        os.mkdir(root, 0o700)
    except FileExistsError:
        return is_private(root)
    return True


def _lock_against_cleaners(directory: str) -> int:
    """systemd-tmpfiles leaves a locked directory alone, with all that is below it."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    return descriptor
