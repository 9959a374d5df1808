"""Sends the program's calls of Python's file functions, and of some native ones, to an overlay."""

from __future__ import annotations

import builtins
import errno
import functools
import io
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import file_functions
from ..hooks import Function, this_thread, uncompiled, unrecorded
from ..optional_files import is_programs_question
from ..session import Session
from .overlay import Overlay

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_REPLACING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_FLAGS_OF_MODES = {"w": _REPLACING, "a": os.O_CREAT, "x": os.O_CREAT | os.O_EXCL, "+": os.O_RDWR}
_NAMES = (str, bytes, os.PathLike)
# The keywords under which the functions of `os` take their first two arguments.
_KEYWORDS = (("path", "src", "fd"), ("dst",))


class Redirection:
    """Making one replaces the functions. `closed` is told when a redirected file is closed."""

    def __init__(self, session: Session, overlay: Overlay, closed: Callable[[str], None]) -> None:
        self._session, self._overlay, self._closed = session, overlay, unrecorded(closed)
        handlers: dict[str, Function] = {
            "stat access chdir getxattr listxattr": self._read,
            "lstat readlink": functools.partial(self._read, follows_link=False),
            "open": self._open_descriptor,
            "truncate": self._truncate,
            "mkdir mkfifo mknod": self._create,
            "remove unlink rmdir": self._remove,
            "rename replace": self._rename,
            "link": self._link,
            "symlink": self._symlink,
            "chmod fchmod chown fchown lchown utime setxattr removexattr": self._change_details,
            "listdir": self._listdir,
            "scandir": self._scandir,
        }
        for names, handler in handlers.items():
            for name in vars(os).keys() & names.split():
                file_functions.replace(session, os, name, functools.partial(_by_place, handler))
        for module in (builtins, io):
            file_functions.replace(session, module, "open", self._open)
        for home, path in file_functions.NATIVE_READERS:
            self._replace_native(home, path, self._read_natively)
        for home, path, at, key in file_functions.NATIVE_WRITERS:
            self._replace_native(home, path, functools.partial(self._write_natively, at, key))

    def _replace_native(self, home: str, path: str, handler: Function) -> None:
        def replace(module: object) -> None:
            owner, name = file_functions.owner_and_name(module, path)
            real = getattr(owner, name)

            @functools.wraps(real)
            @uncompiled
            def stand_in(*args: Any, **kwargs: Any) -> Any:
                if this_thread.is_in_agent:
                    return real(*args, **kwargs)
                return handler(real, *args, **kwargs)

            self._session.patch(owner, name, stand_in, everywhere=False)

        self._session.after_import(home, replace)

    @unrecorded
    def _path(self, name: Any, dir_fd: int | None = None, follows_link: bool = True) -> str:
        """The overlay's path for a name or a descriptor."""
        if isinstance(name, int):
            return self._overlay.path_of(f"/proc/self/fd/{name}", follows_link=True)
        name = os.fsdecode(name)
        if not name:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
        if not os.path.isabs(name):
            name = os.path.join(os.getcwd() if dir_fd is None else f"/proc/self/fd/{dir_fd}", name)
        return self._overlay.path_of(name, follows_link)

    @unrecorded
    def _place(self, name: Any, flags: int, dir_fd: int | None = None, follows: bool = True) -> Any:
        """What to open in the place of a name. It is the name itself where nothing is changed."""
        if not isinstance(name, _NAMES) or not os.fspath(name):
            return name
        overlay, path = self._overlay, self._path(name, dir_fd, follows)
        place = overlay.to_write(path, flags) if flags & _WRITING else overlay.to_read(path)
        is_same = place == path and not overlay.is_shadow(os.fsdecode(name))
        return name if is_same else place

    def _read(self, real: Function, name: Any, *args: Any, **kwargs: Any) -> Any:
        follows = kwargs.pop("follows_link", kwargs.get("follow_symlinks", True))
        place = self._place(name, os.O_RDONLY, kwargs.get("dir_fd"), follows)
        return _call_at(place, name, real, *args, **kwargs)

    def _open_descriptor(self, real: Function, name: Any, flags: int, *args: Any, **kw: Any) -> Any:
        place = self._place(name, flags, kw.get("dir_fd"), not flags & os.O_NOFOLLOW)
        return _call_at(place, name, real, flags, *args, **kw)

    def _open(self, real: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        # An opener comes to `os.open`, and may make another file than the one that is named.
        if kwargs.get("opener") or not isinstance(mode, str):
            return real(file, mode, *args, **kwargs)
        flags = sum(_FLAGS_OF_MODES.get(it, 0) for it in set(mode))
        place = self._place(file, flags)
        opened = _call_at(place, file, real, mode, *args, **kwargs)
        if flags and place is not file:
            opened.close = functools.partial(self._close, weakref.ref(opened), self._path(file))
        return opened

    def _close(self, find_file: Function, path: str) -> None:
        file = find_file()
        if file is not None and not file.closed:
            type(file).close(file)
            self._closed(path)

    def _truncate(self, real: Function, name: Any, length: int) -> Any:
        return _call_at(self._place(name, os.O_WRONLY), name, real, length)

    def _create(self, real: Function, name: Any, *args: Any, **kwargs: Any) -> Any:
        path = self._path(name, kwargs.get("dir_fd"), follows_link=False)
        return _call_at(unrecorded(self._overlay.to_create)(path), name, real, *args, **kwargs)

    def _remove(self, real: Function, name: Any, dir_fd: int | None = None) -> None:
        path = self._path(name, dir_fd, follows_link=False)
        if self._overlay.is_free(path):
            real(name, dir_fd=dir_fd)
        else:
            unrecorded(self._overlay.remove)(path, is_folder=real.__name__ == "rmdir")

    def _rename(self, real: Function, old: Any, new: Any, **kwargs: Any) -> None:
        paths = self._both_paths(old, new, kwargs)
        if all(map(self._overlay.is_free, paths)):
            real(old, new, **kwargs)
        else:
            unrecorded(self._overlay.rename)(*paths)

    def _link(self, _: Function, old: Any, new: Any, **kwargs: Any) -> None:
        unrecorded(self._overlay.link)(*self._both_paths(old, new, kwargs))

    def _both_paths(self, old: Any, new: Any, kwargs: dict[str, Any]) -> tuple[str, str]:
        source = self._path(old, kwargs.get("src_dir_fd"), follows_link=False)
        return source, self._path(new, kwargs.get("dst_dir_fd"), follows_link=False)

    def _symlink(self, real: Function, target: Any, name: Any, *_: Any, **kwargs: Any) -> None:
        path = self._path(name, kwargs.get("dir_fd"), follows_link=False)
        place = unrecorded(self._overlay.to_create)(path)
        if place != path:
            target = os.path.join(os.path.dirname(path), os.fsdecode(target))
        real(target, place)

    def _change_details(self, real: Function, name: Any, *args: Any, **kwargs: Any) -> None:
        follows = real.__name__ != "lchown" and kwargs.get("follow_symlinks", True)
        path = self._path(name, kwargs.get("dir_fd"), follows)
        place = unrecorded(self._overlay.to_change_details)(path)
        if place and not isinstance(name, int):
            real(place, *args, **kwargs)
        elif place and self._is_open_at(name, place):
            real(name, *args, **kwargs)

    @unrecorded
    def _is_open_at(self, descriptor: int, place: str) -> bool:
        """A descriptor that is older than a file's shadow still leads to the user's file."""
        return os.path.realpath(f"/proc/self/fd/{descriptor}") == place

    def _listdir(self, real: Function, name: Any = None) -> Any:
        if (entries := self._changed_entries(name)) is None:
            return real(name)
        return [os.fsencode(it.name) if isinstance(name, bytes) else it.name for it in entries]

    def _scandir(self, real: Function, name: Any = None) -> Any:
        if (entries := self._changed_entries(name)) is None:
            return real(name)
        return _Listing(_Entry(it, name) for it in entries)

    @unrecorded
    def _changed_entries(self, name: Any) -> list[os.DirEntry[str]] | None:
        """What the program sees in a folder, unless that is what the folder holds."""
        folder = self._path(os.curdir if name is None else name)
        if not self._overlay.is_changed(folder):
            return None
        if is_programs_question():
            self._overlay.miss_all_in(folder)
        return self._overlay.entries(folder)

    def _read_natively(self, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        places = [self._place(it, os.O_RDONLY) for it in args]
        return real(*places, **{key: self._place(it, os.O_RDONLY) for key, it in kwargs.items()})

    def _write_natively(self, at: int, key: str, real: Function, /, *args: Any, **kw: Any) -> Any:
        if at < len(args):
            args = (*args[:at], self._place(args[at], _REPLACING), *args[at + 1 :])
        elif key in kw:
            kw[key] = self._place(kw[key], _REPLACING)
        return real(*args, **kw)


class _Entry:
    """An entry of a folder, whose path begins with the name under which the folder was listed."""

    def __init__(self, entry: os.DirEntry[str], folder: Any) -> None:
        self._entry = entry
        folder = "" if isinstance(folder, int) else os.curdir if folder is None else folder
        self.name: Any = entry.name
        if isinstance(os.fspath(folder), bytes):
            self.name = os.fsencode(entry.name)
        self.path = os.path.join(folder, self.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_entry"), name)

    def __fspath__(self) -> Any:
        return self.path


class _Listing:
    """What `os.scandir` returns."""

    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Listing:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Listing:
        return self

    def close(self, *_: object) -> None:
        """Does nothing, since no folder is open."""

    __exit__ = close


def _by_place(handler: Function, real: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a handler with the names of files as its first arguments, however they were given."""
    for keywords in _KEYWORDS[len(args) :]:
        args += tuple(kwargs.pop(it) for it in keywords if it in kwargs)
    return handler(real, *args, **kwargs)


def _call_at(place: Any, name: Any, real: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function on the place of a file. An error has the name that the program gave."""
    try:
        return real(place, *args, **kwargs)
    except OSError as error:
        if place is not name:
            error.filename = os.fspath(name)
        raise
