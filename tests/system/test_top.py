# SPDX-License-Identifier: BSD-3-Clause
"""`sonde top` in a tmux server of the test's own."""

import re
import shlex
import signal

import pytest

from lab.daemon import Clock
from lab.programs import BUILD, run, sonde, wait_for
from lab.scheduling import CounterFile

QUICKLY = ["--window", "250ms", "--cadence", "2ms"]


class Terminal:
    def __init__(self, folder):
        self.socket = folder / "tmux"

    def tmux(self, *words, **options):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words, **options).stdout

    def top(self, daemon, *words, locale="C.UTF-8"):
        # Where pytest loads readline, that sets these two, and ncurses would believe them.
        command = shlex.join(map(str, ["env", "-u", "COLUMNS", "-u", "LINES", f"LC_ALL={locale}",
                                       BUILD / "sonde", "top", "--dir",
                                       daemon.dir, "--interval", "100ms", *words]))
        self.tmux("new-session", "-d", "-x", 140, "-y", 40, f"{command}; echo left $?; read line")

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def expect(self, pattern):
        try:
            return wait_for(pattern, lambda: re.search(pattern, self.text(), re.M)).string
        except AssertionError:
            print(self.text())
            raise


@pytest.fixture
def terminal(fleet):
    terminal = Terminal(fleet.folder)
    yield terminal
    terminal.tmux("kill-server", status=None)


def start_pair(fleet, *arguments):
    a, b = fleet.on_loopback(2, *QUICKLY, *arguments, start=False)
    a.clock, b.clock = Clock(), Clock(2_500_000_000, 0)
    return a.start(), b.start()


def test_it_follows_load_sizes_faults_and_a_restart(fleet, terminal):
    with CounterFile(fleet.folder / "disk") as disk:
        a, b = start_pair(fleet, *disk.option)
        terminal.top(a)
        terminal.expect(r"^in_sync \+/- .* reference n0")
        terminal.expect(r"^n1 +udp:lo +ok +(2499|2500)\d{6} +[\d.]+ [nu]s +-?[\d.]+ +[▁-█]+ +[\d.]+ [num]s "
                        r"+[▁-█]{3,} .* [\d.]+%$")
        disk.utilization = 2
        terminal.expect(r"^disk +\d+% +\[\|{10}\] +[\d.]+ +FALLBACK_CPU$")
        terminal.expect(r"^node n0 of 2 .* throttle FALLBACK_CPU")

    terminal.resize(36, 10)
    terminal.expect(r"^PEER +OFFSET ns +\+/- +RTT\nn1 +\d{10} +[\d.]+ .s +[\d.]+ .s$")
    terminal.tmux("send-keys", *["NPage"] * 30)
    terminal.expect(r"^udp:lo +up.*\nq quit .*\(0 more\)")
    terminal.resize(2, 2)
    terminal.resize(140, 40)
    terminal.expect(r"\Afleet: (.|\n)*^node n0(.|\n)*RTT TREND")

    a.kill()
    assert not re.search("in_sync|examined", terminal.expect("^waiting for the daemon\nno daemon is running"))
    a.start()
    terminal.expect(r"^n1 +udp:lo +ok")
    b.kill()
    terminal.expect("^! n1: does not answer")
    a.signal(signal.SIGSTOP)
    terminal.expect("did not answer within")
    terminal.tmux("send-keys", "q")
    terminal.expect("^left 0")


def test_the_verdict_tells_a_death_from_a_departure(fleet, terminal):
    a, b, c, d, e, _ = fleet.on_loopback(6, *QUICKLY, start=False)
    for daemon in a, b, c, d, e:
        daemon.start()
    terminal.top(b)
    terminal.expect(r"\Afleet: no fault; 10 edges examined\n  1 expected host has never joined: n5$")
    e.stop()
    seen = terminal.expect(r"\Afleet: no fault; 6 edges examined\n  1 host has left: n4$")
    assert "does not answer" not in seen
    d.kill()
    terminal.expect(r"\Afleet: 1 fault.*\n  stalled.*: host n3: ")


def test_the_reflecting_end_in_ascii(fleet, terminal):
    a, b = start_pair(fleet)
    a.wait_state()
    terminal.top(a, "--node", "n1", locale="C")
    assert terminal.expect(r"^n0 +udp:lo +ok +-(2499|2500)\d{6} .* [_.,=+*#-]{3,} ").isascii()


def test_an_unknown_node_is_refused(fleet, terminal):
    (daemon,) = fleet.on_loopback(1)
    daemon.query("now")
    terminal.top(daemon, "--node", "nonesuch")
    assert "nonesuch" in terminal.expect("^left 2")


def test_it_needs_a_terminal():
    assert "sonde status" in sonde("top", status=2).stderr
