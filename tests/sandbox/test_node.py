"""Buffer, node:path and node:crypto give Node's answers, and its error codes, on generated calls.

CORBIE_TEST_NODE_CALLS sets how many calls of each kind are made.
"""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from corbie_plugins.crypto import Algorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

import corbie

CALLS = int(os.environ.get("CORBIE_TEST_NODE_CALLS", "4000"))
CALLS_PER_JOB = 4000
SCRIPT = Path(__file__).with_name("node_inputs.js")


def in_node(input):
    program = f"const run = (input) => {{ {SCRIPT.read_text('utf-8')} }}\n"
    program += f"console.log(JSON.stringify(run({json.dumps(input)})))"
    ran = subprocess.run(["node"], input=program.encode(), capture_output=True, check=True)
    return json.loads(ran.stdout)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("kind", ["buffer", "path", "crypto"])
def test_generated_calls_agree_with_node(kind, runs):
    differences = []
    for seed in range(-(-CALLS // CALLS_PER_JOB)):
        input = {"kind": kind, "seed": seed, "count": CALLS_PER_JOB}
        run = runs.run(SCRIPT, input=input)
        assert run.status == "done", run.error
        pairs = zip(run.output, in_node(input), strict=True)
        differences += [f"{ours} but Node: {node}" for ours, node in pairs if ours != node]
    assert not differences, "\n".join([f"{len(differences)} differ", *differences[:40]])


def test_every_hash_of_the_plugin_has_its_node_form(run_script):
    run = run_script('return crypto.getHashes().map((name) => [name, crypto.hash(name, "a")])')
    assert dict(run.output) == {
        name: hashlib.new(name.replace("-", "_"), b"a").hexdigest() for name in get_args(Algorithm)
    }


def test_signatures_in_nodes_forms(run_script):
    key = ec.generate_private_key(ec.SECP384R1())
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    source = """
        const [secret, known] = input
        const hex = crypto.createSign("SHA384").update("a").end("b").sign({ key: secret }, "hex")
        const other = crypto.sign("sha384", Buffer.from("ac"), secret)
        return [hex, crypto.createVerify("sha384").update("ab").verify(known, hex, "hex"),
          ...["ab", "ac"].map((data) => crypto.verify("sha384", Buffer.from(data), known, other))]
    """
    signature, *verdicts = run_script(source, input=[private.decode(), public.decode()]).output
    key.public_key().verify(bytes.fromhex(signature), b"ab", ec.ECDSA(hashes.SHA384()))
    assert verdicts == [True, False, True]


def test_a_replay_gives_the_recorded_random_values(tmp_path):
    path, recording = tmp_path / "a.js", tmp_path / "a.rec"
    path.write_text("""
        return [crypto.randomUUID(), crypto.randomBytes(16).toString("hex"),
          crypto.randomInt(2 ** 47), crypto.getRandomValues(new Uint32Array(4))]
    """)
    recorded = corbie.test(path, record=recording).output
    assert corbie.test(path, replay=recording).output == recorded
    assert all(a != b for a, b in zip(corbie.test(path).output, recorded, strict=True))
