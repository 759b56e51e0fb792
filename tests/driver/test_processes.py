"""The channel between a program and the driver: forks, threads, children, signals and crashes on either side."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from projects import COMMAND, validation_layer, wait_for

START = """
h = Bare()
data, words = h.buffer()
def add(amount=1, body="d[0] += amount;", groups=1):
    h.bind("layout(binding = 0) buffer D { uint d[]; };\\nlayout(push_constant) uniform P { uint amount; };\\nvoid main() { " + body + " }", data)
    h.push(amount)
    h.dispatch(groups)
    h.finish()
"""
STRAY = 'add(body="d[99] = 1u;")\n'
SLOW = 'add(body="uint x = d[1]; for (uint n = 0u; n < 1000000u; n++) x = x * 3u + n; if (x == 5u) d[0] = x;", groups=60000)\n'


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def is_running(process):
    stat = Path(f"/proc/{process}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def test_a_forked_child_gets_a_copy_of_the_device(hosted, run):
    command = hosted(START + """
add(5)
if not (child := os.fork()):
    add(100)
    _, fresh = h.buffer()
    fresh[:] = 9
    h.DestroyDevice(h.device, h.NULL)
    os._exit(int(words[0]))
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
add(1)
print("values", status, words[0], h.buffer()[1][0])
""")  # fmt: skip
    report = run(command)
    assert ("values 105 6 0" in report["output"], report["dispatches"]) == (True, 3)


@pytest.mark.slow
def test_threads_devices_and_processes_work_side_by_side(hosted, run):
    hosted("""
        from concurrent.futures import ThreadPoolExecutor
        def work(h):
            (data, words), gate = h.buffer(), h.timeline()
            for n in range(1, 21):
                h.bind("layout(binding = 0) buffer D { uint d[]; };\\nvoid main() { d[0]++; }", data)
                h.dispatch()
                h.submit(waits=[(gate, 2 * n - 1, 0x10000)], signals=[(gate, 2 * n, 0x10000)])
                waiting = pool.submit(h.wait, gate, 2 * n)
                assert h.wait(gate, 2 * n, 1000) == h.vk.TIMEOUT
                h.signal(gate, 2 * n - 1)
                assert waiting.result() == 0
            return int(words[0])
        with ThreadPoolExecutor(8) as pool:
            print("counted", *pool.map(work, [Bare(), Bare()]))
    """)
    report = run(["sh", "-c", '"$0" host.py & "$0" host.py; wait', sys.executable])
    assert (report["output"].count("counted 20 20"), report["dispatches"]) == (2, 80)


def test_recording_waits_for_no_reply(hosted, run):
    command = hosted(START + """
import signal
add()
others = open(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read().split()
(server,) = {int(process) for process in others} - {os.getpid()}
h.bind("layout(binding = 0) buffer D { uint d[]; };\\nvoid main() { d[0]++; }", data)
os.kill(server, signal.SIGSTOP)
for _ in range(500):
    h.dispatch()
    h.barrier()
os.kill(server, signal.SIGCONT)
h.finish()
print("counted", words[0], oct(os.stat(os.environ["SHADERGEN_RUN"]).st_mode & 0o777))
""")  # fmt: skip
    assert "counted 501 0o700" in run(command)["output"]


def test_a_child_that_outlives_the_program_is_waited_for_and_named(hosted, run):
    hosted("time.sleep(0.5)\n" + START + STRAY, "late.py")
    report = run(["sh", "-c", 'setsid "$0" late.py &', sys.executable], status=1)
    assert [(f["kind"], f["process"].split()[1:]) for f in report["findings"]] == [("out_of_bounds", ["late.py"])]


def test_sigterm_ends_every_process_in_mid_dispatch_and_writes_every_report(project, hosted, tmp_path):
    hosted(START + STRAY + 'open("pid", "w").write(str(os.getpid()))\n' + SLOW)
    (scratch := tmp_path / ("a long name " * 10)).mkdir()
    words = (
        "--junit",
        "r.xml",
        "--html",
        "r.html",
        "--sarif",
        "r.sarif",
        "--",
        "sh",
        "-c",
        'setsid "$0" host.py & wait',
        sys.executable,
    )
    running = project.spawn("run", "--as", "nvidia", "--as", "intel", *words, env=os.environ | {"TMPDIR": str(scratch)})
    program = wait_for(lambda: (project / "pid").exists() and (project / "pid").read_text())
    running.terminate()
    out, _ = running.communicate(timeout=30)
    assert (running.returncode, "it was interrupted" in out, is_running(program), list(scratch.iterdir())) == (
        1,
        True,
        False,
        [],
    )
    assert all(
        "which has 16 elements" in text
        for text in (out, *((project / f"r.{kind}").read_text() for kind in ("xml", "html", "sarif")))
    )


@pytest.mark.parametrize("busy_with", [SLOW, "h.wait(h.timeline(), 1)\n"])
def test_a_program_does_not_outlive_a_shadergen_that_is_killed(project, hosted, tmp_path, busy_with):
    command = hosted(START + 'open("pid", "w").write(str(os.getpid()))\n' + busy_with)
    running = project.spawn("run", "--as", "nvidia", "--", *command, env=os.environ | {"TMPDIR": str(tmp_path)})
    program = wait_for(lambda: (project / "pid").exists() and (project / "pid").read_text())
    running.kill()
    running.communicate(timeout=30)  # it ends when nothing holds the output open
    wait_for(lambda: not is_running(program))


def test_a_crash_of_the_driver_stops_the_program_and_fails_the_run_whatever_the_program_says(hosted, run):
    hosted(START + STRAY + f"""
for process in open(f"/proc/{{os.environ['SUPERVISOR']}}/task/{{os.environ['SUPERVISOR']}}/children").read().split():
    if int(process) != os.getppid():
        os.kill(int(process), {signal.SIGKILL})
add()
""")  # fmt: skip
    report = run(["sh", "-c", 'SUPERVISOR=$PPID "$0" host.py; true', sys.executable], status=1)
    assert (kinds(report), "lost its connection" in report["output"]) == (["out_of_bounds"], True)
    assert "the driver crashed or was killed" in report["problems"][0]


@pytest.mark.slow
def test_a_dispatch_whose_process_has_died_is_given_up(hosted, run):
    hosted(START + "import signal\nadd()\nsignal.alarm(1)\n" + SLOW)
    (problem,) = run(["sh", "-c", '"$0" host.py; true', sys.executable], status=1)["problems"]
    assert "host.py ended before the work that it had submitted" in problem


def test_slow_tidying_after_a_process_has_ended_is_no_unfinished_work(hosted):
    slowed = (
        "import runpy, time; from shadergen.driver.hosting import _server; _server._SECONDS_TO_FINISH = 0.5; "
        "_server.SharedMemory.free = lambda *_: time.sleep(0.8); runpy.run_module('shadergen', run_name='__main__')"
    )
    host = hosted(START + "add()\nh.FreeMemory(h.device, h.memory(MAPPED_MEMORY), h.NULL)\nos._exit(0)")
    done = subprocess.run([sys.executable, "-c", slowed, "run", "--as", "nvidia", "--", *host], capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_terminal_shows_progress(project, hosted):
    ours, theirs = pty.openpty()
    running, shown = (
        subprocess.Popen(
            [*COMMAND, "run", "--as", "nvidia", "--", *hosted(START + "add()\n" + SLOW)],
            stderr=theirs,
            stdout=subprocess.DEVNULL,
        ),
        b"",
    )
    while b"now in" not in shown:
        shown += os.read(ours, 4096)
    running.terminate()
    running.wait()
    assert b", 1 dispatch; now in module_" in shown


@pytest.mark.slow
def test_another_driver_cannot_be_reached(project, hosted, run):
    from shadergen import toolchain

    hosted(START + "add()")
    script = f'"$0" host.py && VK_DRIVER_FILES="{toolchain.cpu_driver(fetch=True).icd}" "$0" host.py'
    assert run(["sh", "-c", script, sys.executable], status=1)["problems"] == ["the program exited with status 1"]
    project.kernel()
    ours = "import numpy as np\nfrom shadergen.runtime import load\nlib = load('build', 'cpu')\n"
    assert "nothing was dispatched" in run(hosted(ours), status=1)["problems"][0]
    assert run(hosted(ours + "lib.kernel('k')(1, dst=np.zeros(1, 'u4'))"))["dispatches"] == 1


def test_only_enabled_extensions_have_commands_and_a_surface_can_be_had_but_not_presented_to(hosted, run):
    command = hosted("""
        h = Bare(extensions=["VK_KHR_swapchain"], instance_extensions=["VK_KHR_surface", "VK_EXT_headless_surface"])
        names = b"vkCmdPushDescriptorSetKHR", b"vkQueueSubmit2KHR", b"vkQueueSubmit2", b"vkQueuePresentKHR"
        surface = h.vk.create("SurfaceKHR", h.CreateHeadlessSurfaceEXT, h.instance, h.new("HeadlessSurfaceCreateInfoEXT"))
        h.GetPhysicalDeviceSurfaceCapabilitiesKHR(h.physical, surface, able := h.new("SurfaceCapabilitiesKHR"))
        chain = h.vk.create("SwapchainKHR", h.CreateSwapchainKHR, h.device, h.new("SwapchainCreateInfoKHR", surface=surface, minImageCount=able.minImageCount, imageFormat=44, imageExtent=(8, 8), imageArrayLayers=1))
        images = h.vk.enumerate("Image", h.GetSwapchainImagesKHR, h.device, chain)
        print("given", *(bool(h.GetDeviceProcAddr(h.device, name)) for name in names), len(images), flush=True)
        h.QueuePresentKHR(h.queues[0], h.new("PresentInfoKHR"))
    """)
    report = run(command, status=1)
    assert "given False False True True 2" in report["output"]
    assert report["problems"][0].startswith("the emulated device does not implement vkQueuePresentKHR")


def test_a_program_that_dispatches_nothing_is_told_what_it_was_refused(hosted, run):
    command = hosted("""
        h = Bare.__new__(Bare)
        for wanted in ({"features": {"shaderFloat64": True}}, {"extensions": ["VK_KHR_ray_query"]}):
            try:
                h.__init__(**wanted)
            except Exception:
                asked = h.new("PhysicalDeviceRayQueryFeaturesKHR")
                h.GetPhysicalDeviceFeatures2(h.physical, h.new("PhysicalDeviceFeatures2", pNext=asked))
    """)
    report = run(command, profile="intel", status=1)
    assert report["refusals"][0] == "vkCreateDevice: the device lacks shaderFloat64"
    assert "VK_KHR_ray_query" in report["output"]
    assert "never opened it\nit asked whether the device has these, and was told no: rayQuery" in report["problems"][0]


def test_a_mappable_window_counts_as_written_only_where_it_was_touched(hosted, run):
    command = hosted("""
        h = Bare()
        (out, _), (touched, words), (untouched, _) = h.buffer(), h.buffer(type=WINDOW_MEMORY), h.buffer(type=WINDOW_MEMORY)
        words[:] = 1
        for name, source in (("touched", touched), ("untouched", untouched)):
            h.bind("layout(binding = 0) buffer D { uint d; };\\nlayout(binding = 1) buffer S { uint %s; };\\nvoid main() { d = %s; }" % (name, name), out, source)
            h.dispatch()
            h.finish()
    """)
    assert [finding["names"] for finding in run(command, status=1)["findings"]] == [["untouched", "d"]]


def test_an_error_of_the_validation_layer_fails_the_run(hosted, run):
    command = hosted(START + 'add()\nh.make("Buffer", size=4, usage=0)')
    report = run(command, env=validation_layer(), status=1)
    assert any(
        problem.startswith("the validation layer reported VUID-VkBufferCreateInfo") for problem in report["problems"]
    )
    assert "Validation Error" in report["output"]


def test_an_instance_is_destroyed_once_with_no_other_layer_below_ours(project, monkeypatch):
    monkeypatch.setenv("NODEVICE_SELECT", "1")  # switches Mesa's implicit layer off
    project.run("init")
    program = "import numpy as np, shadergen.runtime as r\nx = np.ones(1, 'f')\nwith r.load('build') as lib:\n"
    program += "    lib.kernel('scale', dtype='f32')(1, src=x, dst=x.copy(), n=1, factor=2.0)"
    assert "1 dispatch of 1 shader" in project.run("run", "--as", "nvidia", "--", sys.executable, "-c", program).out
