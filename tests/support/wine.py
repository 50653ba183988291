"""A Windows CPython under Wine, with code page 936, a Chinese user name that has a space, and only loopback."""

import os
import shutil
import subprocess
from pathlib import Path

from support import outside
from support.child import Child
from support.product import SCRIPT, Finished, as_bytes, wait_for

USER = "张 三"
HOME = f"C:\\users\\{USER}"
PYTHON = "C:\\Program Files\\蟒蛇\\python.exe"
PROGRAM = "C:\\Program Files\\记忆\\memory_mcp.py"


class Wine(Child):
    """Boots in a scratch folder. Whatever is started in it ends when it is closed."""

    def __init__(self, folder):
        self.folder = folder
        self.home = self.path(HOME)
        self.loader = outside.need("wine")
        python, locale = Path(outside.need("windows-python")), Path(outside.need("chinese-locale"))
        self.env = {
            "HOME": folder,
            "TMPDIR": folder,
            "USER": USER,
            "PATH": "/usr/bin:/bin",
            "LANG": locale.name,
            "LOCPATH": locale.parent,
            "WINEPREFIX": folder,
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
            "WINEPATH": PYTHON.replace("python.exe", "Library\\bin"),
        }
        boot = "wineserver --persistent && wineboot --init && wine winecfg -v win10 && echo ready && exec cat"
        super().__init__([*outside.loopback_only(), *self.only_our_variables(), "sh", "-c", boot])
        lines = []
        self.read_lines(self.process.stdout, lines.append)
        try:
            assert wait_for(lambda: lines, timeout=240)[0] == b"ready\n", f"Wine did not start:\n{self.stderr}"
        except BaseException:
            self.close()
            raise
        self.path(PYTHON).parent.symlink_to(python.parent)
        self.path(PROGRAM).parent.mkdir()

    def path(self, windows_path):
        return self.folder / "drive_c" / windows_path.removeprefix("C:\\").replace("\\", "/")

    def new_user(self):
        """An empty home, and the program under test."""
        shutil.rmtree(self.home)
        (self.home / "AppData/Local/Temp").mkdir(parents=True)
        shutil.copy(SCRIPT, self.path(PROGRAM))

    def only_our_variables(self, *options):
        return ["env", "--ignore-environment", *options, *(f"{name}={value}" for name, value in self.env.items())]

    def inside(self, *command, cwd=None):
        """A command that runs a Linux program beside Wine, by default in the Windows user's home."""
        spaces = {"net": "net", "mount": "mnt", "pid": "pid_for_children", **({"user": "user"} if os.geteuid() else {})}
        enter = [f"--{kind}=/proc/{self.process.pid}/ns/{file}" for kind, file in spaces.items()]
        start = self.only_our_variables(f"--chdir={cwd or self.home}")
        return [outside.need("nsenter"), *enter, "--preserve-credentials", *start, *map(str, command)]

    def command(self, *words, env=None):
        """A command that runs a Windows program."""
        return self.inside(*(f"{name}={value}" for name, value in (env or {}).items()), self.loader, *words)

    def run(self, *words, stdin="", env=None, encoding="gbk"):
        done = subprocess.run(self.command(*words, env=env), input=as_bytes(stdin), capture_output=True, timeout=120)
        texts = (data.decode(encoding, "replace").replace("\r\n", "\n") for data in (done.stdout, done.stderr))
        return Finished(words, done.returncode, *texts)

    def cli(self, *arguments, **options):
        return self.run(PYTHON, PROGRAM, *arguments, **options)

    def ask_to_stop(self):
        """No signal: with stdin closed, the first process of the namespace ends, and all the others with it."""
