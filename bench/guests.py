"""Virtual machines under QEMU with Debian's kernels and libraries, which are unpacked and never installed."""

import base64
import io
import select
import shutil
import subprocess
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from common import TOOLS, run

STORE = TOOLS / "guests"
PACKAGES = ["busybox-static", "libc6", "libgcc-s1", "libstdc++6", "zlib1g", "libcap-ng0", "libexpat1", "libffi8"]
# Each release's Java and Python.
VERSIONS = {"bookworm": (17, "3.11"), "trixie": (25, "3.13")}
INIT = """#!/busybox sh
/busybox --install -s /bin
export PATH=/usr/bin:/bin
mkdir -p /proc /sys /dev /tmp /var/tmp /etc
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
chmod 1777 /tmp /var/tmp; chmod 755 /
echo 'user:x:1000:1000::/tmp:/bin/sh' >/etc/passwd
stty -echo -onlcr
echo '@@ 0'
while read -r line; do eval "$line" </dev/null; printf '\\n@@ %d\\n' $?; done
"""


@dataclass(frozen=True)
class Processor:
    name: str
    debian: str
    compiler: str
    qemu: str
    console: str


X86 = Processor("x86_64", "amd64", "cc", "-cpu max", "ttyS0")
# It has pointer authentication, by an algorithm that is quick to emulate.
ARM = Processor("aarch64", "arm64", "aarch64-linux-gnu-gcc", "-M virt -cpu max,pauth-impdef=on,sve=off", "ttyAMA0")


def apt(suite: str, processor: Processor) -> list[str]:
    """The options for a state of apt's own, which asks this machine's Debian mirror."""
    state = STORE / f"apt-{suite}-{processor.debian}"
    settings = {
        "Dir::State": state,
        "Dir::State::status": "/dev/null",
        "Dir::Cache": state,
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": "/dev/null",
        "APT::Architecture": processor.debian,
        "APT::Architectures": processor.debian,
        "Acquire::Languages": "none",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    if not list(state.glob("lists/*Packages*")):
        mirror = run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]).split()[0]
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        key = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (state / "sources.list").write_text(f"deb [signed-by={key}] {mirror} {suite} main\n")
        run(["apt-get", *options, "update", "-qq"])
    return options


def download(suite: str, processor: Processor, package: str) -> Path:
    folder = STORE / f"packages-{suite}-{processor.debian}"
    folder.mkdir(parents=True, exist_ok=True)
    if not list(folder.glob(f"{package}_*.deb")):
        run(["env", "-C", folder, "apt-get", *apt(suite, processor), "download", "-qq", package])
    return next(folder.glob(f"{package}_*.deb"))


def kernel(suite: str, processor: Processor, flavour: str) -> Path:
    image = STORE / f"vmlinuz-{suite}-{flavour}"
    if not image.exists():
        depends = run(["apt-cache", *apt(suite, processor), "depends", f"linux-image-{flavour}"]).split()
        package = next(word for word in depends[1:] if word.startswith("linux-image-"))
        extract = (
            'dpkg-deb --fsys-tarfile "$0" | tar -xO --wildcards "./boot/vmlinuz-*" >"$1.part" && mv "$1.part" "$1"'
        )
        run(["sh", "-c", extract, download(suite, processor, package), image])
    return image


def system(suite: str, processor: Processor) -> Path:
    """A shell, glibc, `java`, `python` and `setpriv`."""
    root, part = STORE / f"system-{suite}-{processor.name}", STORE / "system.part"
    if root.exists():
        return root
    java, python = VERSIONS[suite]
    shutil.rmtree(part, ignore_errors=True)
    run(["dpkg-deb", "-x", download(suite, processor, "util-linux"), part])
    setpriv = (part / "usr/bin/setpriv").read_bytes()
    shutil.rmtree(part)
    runtimes = [f"openjdk-{java}-jre-headless", f"python{python}-minimal"]
    for package in [*PACKAGES, *runtimes, f"libpython{python}-minimal", f"libpython{python}-stdlib"]:
        run(["dpkg-deb", "-x", download(suite, processor, package), part])
    for unused in ["usr/share", f"usr/lib/{processor.name}-linux-gnu/gconv"]:
        shutil.rmtree(part / unused)
    for archive in part.rglob("classes_*.jsa"):
        archive.unlink()
    next(part.rglob("bin/busybox")).rename(part / "busybox")
    (part / "bin").mkdir(exist_ok=True)
    links = {"lib": "usr/lib", "lib64": "usr/lib64", "usr/bin/python": f"python{python}"}
    links["usr/bin/java"] = f"/usr/lib/jvm/java-{java}-openjdk-{processor.debian}/bin/java"
    for name, target in links.items():
        if not (part / name).exists():
            (part / name).symlink_to(target)
    for name, content in [("usr/bin/setpriv", setpriv), ("init", INIT.encode())]:
        (part / name).write_bytes(content)
        (part / name).chmod(0o755)
    return part.rename(root)


def pack(folders: list[Path], archive: Path) -> Path:
    """An initial file system with all that the folders hold."""
    archive.unlink(missing_ok=True)
    for folder in folders:
        run(["sh", "-c", 'cd "$0" && find . | cpio --quiet -o -H newc -R 0:0 >>"$1"', folder, archive])
    return archive


class Guest:
    """It runs one line of shell at a time, as root."""

    def __init__(self, processor: Processor, image: Path, files: Path, cpus: int = 2) -> None:
        # Many emulated CPUs on few real ones would time out on each other.
        threads = "multi" if cpus <= 2 else "single"
        machine = f"qemu-system-{processor.name} {processor.qemu} -accel tcg,thread={threads} -smp {cpus} -m 2560"
        devices = "-nodefaults -display none -serial stdio -no-reboot"
        flags = f"console={processor.console} quiet loglevel=1 panic=-1 mitigations=off cryptomgr.notests"
        words = [*machine.split(), *devices.split(), "-kernel", str(image), "-initrd", str(files), "-append", flags]
        self.qemu = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.answer()

    def close(self) -> None:
        self.qemu.kill()
        self.qemu.communicate()

    def answer(self, seconds: float = 300) -> tuple[int, str]:
        assert self.qemu.stdout
        text, deadline = b"", time.monotonic() + seconds
        while not (text.endswith(b"\n") and text.splitlines()[-1].startswith(b"@@ ")):
            is_ready = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
            more = self.qemu.stdout.read(1 << 16) if is_ready else b""
            if not more:
                self.close()
                raise SystemExit(f"the guest has stopped answering:\n{text.decode(errors='replace')}")
            text += more
        output, _, status = text.decode(errors="replace").rpartition("@@ ")
        return int(status), output.strip()

    def run(self, line: str) -> tuple[int, str]:
        assert self.qemu.stdin
        self.qemu.stdin.write(f"{line}\n".encode())
        return self.answer()

    def fetch(self, folder: str, copy: Path) -> None:
        packed = base64.b64decode(self.run(f"tar -czC {folder} . | base64")[1])
        with tarfile.open(fileobj=io.BytesIO(packed)) as files:
            copy.mkdir(parents=True)
            for member in files:
                if content := files.extractfile(member):
                    (copy / Path(member.name).name).write_bytes(content.read())
