"""Properties of the filesystem that holds a directory."""

import errno
import functools
from pathlib import Path, PurePath

import psutil

from sfumato.store.atomic_writes import make_temporary_path

# Filesystem types as Linux and macOS report them. Linux prefixes those that run in user space with "fuse.".
NETWORK_FILESYSTEMS = frozenset(
    {"9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "glusterfs", "gpfs", "gvfsd-fuse", "lustre"}
    | {"nfs", "nfs4", "rclone", "smb3", "smbfs", "sshfs", "vboxsf", "webdav"}
)


def can_create_files(directory: Path) -> bool:
    """Return whether files can be created in `directory`, by creating one: `os.access` ignores Windows ACLs."""
    probe = make_temporary_path(directory)
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        # Other errors, such as a full disk, are reported by the write that follows.
        return not (isinstance(error, PermissionError) or error.errno == errno.EROFS)
    return True


@functools.cache
def is_on_network_drive(directory: PurePath) -> bool:
    """Return whether the resolved path `directory` is on a network filesystem."""
    if directory.drive:
        # On Windows, resolving a path replaces a mapped drive letter with the UNC path of its share.
        return not directory.drive.endswith(":")
    mounts = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    for ancestor in (directory, *directory.parents):
        if filesystem := mounts.get(str(ancestor)):
            return filesystem.removeprefix("fuse.") in NETWORK_FILESYSTEMS
    return False
