"""What is said to need no network makes no network call at all."""

import subprocess

import pytest


def network_calls(gateledger, *args):
    trace = gateledger.folder / "trace"
    strace = ["strace", "-f", "-qq", "-e", "trace=%network", "-e", "signal=none", "-o", trace]
    subprocess.run([*strace, gateledger.binary, *args], env=gateledger.env, cwd=gateledger.folder, check=True)
    return trace.read_text()


def test_demo_and_replay_open_no_socket(gateledger):
    assert network_calls(gateledger, "demo") == ""
    assert network_calls(gateledger, "replay", "--defense", "two-pass-judge") == ""


def test_the_trace_would_show_a_socket(gateledger):
    with pytest.raises(subprocess.CalledProcessError):
        network_calls(gateledger, "run", "--endpoint", "http://127.0.0.1:1/v1", "--model", "m")
    assert "socket(" in (gateledger.folder / "trace").read_text()
