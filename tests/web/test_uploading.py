import hashlib
import random

import blake3
import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from tests.support.corpus import broken, model_bytes, write
from tests.web.conftest import control, folder, mistake, press, sign_in


def upload(page, site):
    page.get_by_label("Model", exact=True).fill(site.name)
    control(page, "Upload").click()
    return page.locator("output")


def stored(site):
    return {each["path"]: each["sha256"] for each in site.read(f"{site.model}/versions/1")["files"]}


def test_the_first_model_of_a_new_server(page, local, tmp_path):
    sign_in(page, local)
    press(page, "Upload files or a folder")
    page.get_by_label("Choose a folder").set_input_files(write(tmp_path / "in", folder()))
    local.name = "team/net"
    expect(upload(page, local)).to_contain_text("team/net@1 is valid and stored: onnx")


def test_an_upload_passes_the_proxys_limit_and_is_not_left_by_mistake(page, site, tmp_path):
    weights = np.random.default_rng(0).random(5_000_000, np.float32)
    files = {"m.safetensors": safetensors.numpy.save({"w": weights}), "sub/猫.txt": b"", "z": b"z"}
    assert site.push(files, site.model).status_code == 413
    sign_in(page, site, "/upload")
    page.get_by_label("Choose a folder").set_input_files(write(tmp_path / "in", files))
    page.get_by_label("Metrics").fill("f1=0.5\nloss=2")
    held = []
    page.route("**/chunks/*", held.append, times=1)
    with page.expect_request("**/chunks/*"):
        outcome = upload(page, site)
    with page.expect_event("dialog") as question:
        page.on("dialog", lambda dialog: dialog.dismiss())
        page.evaluate("location.assign('trash')")
    assert question.value.type == "beforeunload"
    page.allowed.append("ERR_FAILED")
    held[0].abort()  # As a network might. It is sent again.
    expect(outcome).to_contain_text(f"{site.name}@1 is valid")
    assert stored(site) == {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
    assert site.read(f"{site.model}/versions/1")["metrics"] == {"f1": 0.5, "loss": 2}


def test_the_chosen_file_still_counts_after_back(page, site, tmp_path):
    sign_in(page, site, "/upload")
    chosen = write(tmp_path / "in", {"net.bigdl": model_bytes("mlp")}) / "net.bigdl"
    page.get_by_label("Choose files").set_input_files(chosen)
    press(page, "Trash")
    page.go_back()
    expect(page.locator("#chosen")).to_have_text("net.bigdl")
    expect(upload(page, site)).to_contain_text("@1 is valid")


def test_a_dropped_folder_is_uploaded_whole(page, site, tmp_path):
    # A browser lists a folder 100 entries at a time.
    files = {"net.bigdl": model_bytes("mlp")} | {f"notes/猫 {n}.txt": b"x" for n in range(150)}
    dropped = write(tmp_path / "in", files | {".aws/credentials": b"x"})
    sign_in(page, site, "/upload")
    drag = {"items": [], "files": [str(dropped)], "dragOperationsMask": 1}
    devtools, box = page.context.new_cdp_session(page), page.locator(".drop").bounding_box()
    for kind in ("dragEnter", "dragOver", "drop"):
        where = {"x": box["x"] + 5, "y": box["y"] + 5}
        devtools.send("Input.dispatchDragEvent", {"type": kind, "data": drag, **where})
    expect(page.locator("#chosen")).to_contain_text("(skipped: .aws)")
    expect(upload(page, site)).to_contain_text("@1 is valid")
    assert set(stored(site)) == set(files)


def test_a_refusal_shows_its_cause(page, site, tmp_path):
    page.allowed += ["400", "422"]
    sign_in(page, site, "/upload")
    page.get_by_label("Choose a folder").set_input_files(write(tmp_path / "in", broken("empty")))
    page.get_by_label("Metrics").fill("f1=high")
    upload(page, site)
    assert "number" in mistake(page.get_by_label("Metrics"))
    page.get_by_label("Metrics").fill("")
    expect(upload(page, site)).to_contain_text("empty file")


def test_the_browsers_blake3_agrees_with_the_library(page, local):
    sign_in(page, local)
    data = random.Random(0).randbytes(9000)
    sizes = [1, 63, 64, 65, 1023, 1024, 1025, 2048, 2049, 3072, 4097, 8192, 9000]
    script = """async ([data, sizes]) => {
        const worker = new Worker(new URL("blake3.js", document.scripts[0].src)), found = [];
        for (const size of sizes) {
            worker.postMessage(Uint8Array.from(data.slice(0, size)).buffer);
            found.push((await new Promise((resolve) => (worker.onmessage = resolve))).data);
        }
        return found;
    }"""
    expected = [blake3.blake3(data[:size]).hexdigest() for size in sizes]
    assert page.evaluate(script, [list(data), sizes]) == expected
