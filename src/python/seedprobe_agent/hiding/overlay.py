"""The files as a program sees them when some are hidden and its changes go to a scratch folder.

Every path here is absolute and has no links among its folders. Nothing here changes a file outside
the trial's folder.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable

# A file is copied before it is added to or moved, and a larger one could fill the disk.
_LARGEST_COPY = 1 << 28


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Overlay:
    """`missed` is told of each hidden file that is asked for, and `withheld` of each change."""

    def __init__(
        self,
        trial: str,
        scratch: str,
        hidden: set[str],
        missed: Callable[[str], None],
        withheld: Callable[[str], None],
    ) -> None:
        self._trial, self._hidden, self._missed, self._withheld = trial, hidden, missed, withheld
        # What the program writes to a path lies at that path within this folder.
        self._shadows = os.path.join(scratch, "files")
        # A path at which nothing is, and nothing can be made.
        self._nowhere = os.path.join(scratch, "missing", "file")
        # The user's files and folders that the program does not see.
        self._gone = set(hidden)

    def path_of(self, name: str, follows_link: bool) -> str:
        """The path that the program means by an absolute name, which may be a shadow's."""
        folder, base = os.path.split(name.rstrip(os.sep) or os.sep)
        if base in (os.curdir, os.pardir):
            path = os.path.realpath(name)
        else:
            path = os.path.join(os.path.realpath(folder), base)
        path = self._without_shadows(path)
        if follows_link and os.path.islink(link := self._find(path)):
            return self._without_shadows(os.path.realpath(link))
        return path

    def is_free(self, path: str) -> bool:
        """Whether a path is the trial's, the kernel's or a device, and so not the user's."""
        if path in self._hidden:
            return False
        if is_within(path, self._trial) or is_within(path, "/proc"):
            return True
        return is_within(path, "/dev") and not is_within(path, "/dev/shm")

    def is_trials(self, path: str) -> bool:
        """Whether a path, and what it may be a link to, are in the trial's folder."""
        return is_within(path, self._trial) and is_within(os.path.realpath(path), self._trial)

    def is_shadow(self, name: str) -> bool:
        return is_within(name, self._shadows)

    def to_read(self, path: str) -> str:
        """Where the program finds what it takes to be at a path."""
        found = self._find(path)
        if found == self._nowhere and path in self._hidden:
            self._missed(path)
        return found

    def to_write(self, path: str, flags: int) -> str:
        """Where a file is to be opened with these flags, which are those of `os.open`."""
        if self.is_free(path):
            return path
        is_replaced = flags & os.O_TRUNC and flags & os.O_CREAT and not flags & os.O_EXCL
        found = self._find(path) if is_replaced else self.to_read(path)
        if not os.path.lexists(found):
            return self.to_create(path) if flags & os.O_CREAT else found
        if flags & os.O_EXCL and flags & os.O_CREAT:
            raise _error(errno.EEXIST, path)
        shadow = self._prepare(path)
        if os.path.isdir(found):
            # This is how a file with no name is made.
            os.makedirs(shadow, exist_ok=True)
        elif found != shadow:
            _copy(found, shadow, with_contents=not flags & os.O_TRUNC)
        return shadow

    def to_create(self, path: str) -> str:
        """Where a new file, folder or link is to be made."""
        if self.is_free(path):
            return path
        if os.path.lexists(self._find(path)):
            raise _error(errno.EEXIST, path)
        return self._prepare(path)

    def to_change_details(self, path: str) -> str | None:
        """Where a mode, an owner or a time may be changed, if anywhere. The kernel would not refuse
        such a change to one of the user's files."""
        found = self.to_read(path)
        if self.is_trials(found):
            return found
        if not os.path.lexists(found):
            raise _error(errno.ENOENT, path)
        self._withheld(path)
        return None

    def remove(self, path: str, is_folder: bool) -> None:
        found = self.to_read(path)
        if not os.path.lexists(found):
            raise _error(errno.ENOENT, path)
        if _is_folder(found) != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR, path)
        if is_folder and self.entries(path):
            raise _error(errno.ENOTEMPTY, path)
        self._withheld(path)
        self._forget(path)

    def rename(self, old: str, new: str) -> None:
        source = self.to_read(old)
        if not os.path.lexists(source):
            raise _error(errno.ENOENT, old)
        if old == new:
            return
        if self.is_free(new):
            target = new
            self._withheld(old)
        else:
            target = self._prepare(new)
        if _is_folder(self._find(new)) and (not _is_folder(source) or self.entries(new)):
            raise _error(errno.ENOTEMPTY if _is_folder(source) else errno.EISDIR, new)
        self._forget(new)
        if is_within(source, self._trial):
            shutil.move(source, target)
        elif _is_folder(source):
            # One of the user's folders is moved to get it out of the way, and may be huge.
            os.mkdir(target)
        else:
            _copy(source, target)
        self._forget(old)

    def link(self, old: str, new: str) -> None:
        """Makes a copy, since a write to a hard link would reach the user's file."""
        _copy(self.to_read(old), self.to_create(new))

    def is_changed(self, folder: str) -> bool:
        """Whether a folder's listing may differ from the true one."""
        if self._find(folder) != folder or os.path.isdir(self._shadows + folder):
            return True
        return any(os.path.dirname(it) == folder for it in self._gone)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        """What the program sees in a folder."""
        places = {self._find(folder)}
        if os.path.isdir(self._shadows + folder):
            places.add(self._shadows + folder)
        found = (entry for place in sorted(places) for entry in os.scandir(place))
        return [it for it in found if self._find(os.path.join(folder, it.name)) == it.path]

    def miss_all_in(self, folder: str) -> None:
        for path in self._hidden:
            if os.path.dirname(path) == folder:
                self.to_read(path)

    def _find(self, path: str) -> str:
        if self.is_free(path):
            return path
        shadow, is_gone = self._shadows + path, self._is_gone(path)
        # The shadow of one of the user's folders holds only what was added to that.
        if os.path.lexists(shadow) and (is_gone or not os.path.isdir(path)):
            return shadow
        return self._nowhere if is_gone else path

    def _is_gone(self, path: str) -> bool:
        while path and path not in self._gone:
            path = path.rpartition(os.sep)[0]
        return bool(path)

    def _without_shadows(self, path: str) -> str:
        if self.is_shadow(path):
            return path[len(self._shadows) :] or os.sep
        return path

    def _prepare(self, path: str) -> str:
        """Reports a change at a path, and gives its shadow, in a folder that exists."""
        if not os.path.isdir(self._find(os.path.dirname(path))):
            raise _error(errno.ENOENT, path)
        self._withheld(path)
        os.makedirs(self._shadows + os.path.dirname(path), exist_ok=True)
        return self._shadows + path

    def _forget(self, path: str) -> None:
        """Makes it seem that nothing is at a path."""
        own = path if self.is_free(path) else self._shadows + path
        if own != path:
            self._gone.add(path)
        if not is_within(os.path.realpath(os.path.dirname(own)), self._trial):
            return
        if _is_folder(own):
            shutil.rmtree(own)
        elif os.path.lexists(own):
            os.unlink(own)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _copy(source: str, target: str, with_contents: bool = True) -> None:
    if not with_contents or not os.path.isfile(source):
        os.close(os.open(target, os.O_WRONLY | os.O_CREAT, os.stat(source).st_mode & 0o777))
    elif os.path.getsize(source) > _LARGEST_COPY:
        raise _error(errno.EFBIG, source)
    else:
        shutil.copyfile(source, target)
