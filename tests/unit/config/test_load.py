import codecs

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.config.load import load
from fa_ci.errors import UsageError

EXAMPLE = """\
version: 1
platforms:
  mi300-next:
    extends: rocm7.2
    image: registry.example.com/rocm-base:7.2
    archs: [gfx942]
    network: host
    triton: 3.7.1
packages:
  my-attention:
    source: .
    requires: [einops]
    module: my_attention
    api: flash-attn
    env: {MY_BACKEND: TRUE, PYTHON: 3.10, EMPTY: , WORD: null, OCTAL: 010}
    tests:
      api: pytest tests/
    benches:
      kernels: {run: python bench.py, parser: triton}
runners:
  - {repository: acme/attention, vendor: rocm, labels: [self-hosted, rocm]}
  - {repository: acme/*, arch: sm_90, labels: [h100]}
  - {repository: acme/*, role: build, labels: [big-cpu]}
  - {repository: "*", labels: [ubuntu-latest], engine: host, device: emulate}
matrices:
  pr:
    - {platform: [rocm6.0, cuda12.8], package: my-attention, shards: 2}
    - {platform: cuda13.0, arch: [sm_90, sm_100], package: my-attention}
"""


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(text):
        file = tmp_path / "fa-ci.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(file)

    return write_and_load


def test_rocm6_0_is_the_amd_workflow():
    platform = load().platform("rocm6.0")
    assert platform.image == "rocm/pytorch:rocm6.0.2_ubuntu22.04_py3.10_pytorch_2.1.2"
    assert platform.triton.commit == "2e9f2c2d20601c24b91a4c32a7b97ad1f8a55d88"
    assert platform.triton.stand_in == "3.1.0"
    assert platform.container.model_dump(exclude_unset=True) == {
        "devices": ("/dev/kfd", "/dev/dri"),
        "security_opt": ("seccomp=unconfined",),
        "groups": ("video",),
        "user": "root",
    }


def test_text_stays_as_typed(loaded):
    env = loaded(EXAMPLE).package("my-attention").env
    assert env == {"MY_BACKEND": "TRUE", "PYTHON": "3.10", "EMPTY": "", "WORD": "null", "OCTAL": "010"}
    for commit in ("0123456789", "12e34567"):
        assert loaded(f"platforms: {{rocm6.0: {{triton: {commit}}}}}").platform("rocm6.0").triton.commit == commit


@given(value=st.text(st.characters(exclude_categories=["Cs", "Cc"])))
def test_any_value_reaches_the_package(tmp_path_factory, value):
    file = tmp_path_factory.mktemp("config") / "fa-ci.yaml"
    file.write_text(yaml.safe_dump({"packages": {"p": {"source": ".", "env": {"X": value}}}}))
    assert load(file).package("p").env == {"X": value}


def test_maps_merge_and_lists_pins_and_sources_replace(loaded, tmp_path):
    config = loaded("""
platforms:
  rocm6.0: {triton: 3.2, archs: gfx908, container: {shm_size: 1g}}
packages:
  flash-attn-2.7.2: {source: ../fork, env: {X: 1}, tests: {kernels: {emulate: pytest -k tiny}}}
  fa-kernels: {tests: {kernels: {timeout: 5}}}
""")
    platform, package = config.platform("rocm6.0"), config.package("flash-attn-2.7.2")
    assert platform.triton.release == "3.2.0"
    assert platform.triton.commit is None
    assert platform.triton.stand_in is None
    assert platform.archs == ("gfx908",)
    assert platform.container.shm_size == "1g"
    assert platform.container.groups == ("video",)
    assert package.source.folder == tmp_path.parent / "fork"
    assert package.source.pypi is None
    assert package.env["X"] == "1"
    assert package.env["FLASH_ATTENTION_TRITON_AMD_ENABLE"] == "TRUE"
    assert list(package.tests) == ["kernels"]
    assert package.tests["kernels"].run == "pytest flash_attn/flash_attn_triton_amd/test.py"
    assert config.package("fa-kernels").tests["kernels"].run == "pytest tests --ignore tests/test_serving.py"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: "# é\n---\nx-shared: &arch {archs: [gfx942]}\n" + text.replace("archs: [gfx942]", "<<: *arch"),
    ],
)
def test_ways_of_saving_change_nothing(loaded, save):
    assert loaded(save(EXAMPLE)).model_dump() == loaded(EXAMPLE).model_dump()


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("    network:", "    netwrok:", 7, "platforms.mi300-next.netwrok: unknown key. Did you mean 'network'?"),
        ("extends: rocm7.2", "extends: rocm72", 4, "Did you mean 'rocm7.2'?"),
        ("extends: rocm7.2", "extends: mi300-next", 4, "a cycle"),
        ("[gfx942]", "[gfx924]", 6, "unknown architecture 'gfx924'"),
        ("[gfx942]", "[sm_90]", 6, "sm_90 is no rocm architecture"),
        ("triton: 3.7.1", "triton: 2.3.1", 8, "too old"),
        ("triton: 3.7.1", "triton: {release: 3.7.1, commit: abc}", 8, "either"),
        ("triton: 3.7.1", "triton: {comit: abc}", 8, "Did you mean 'commit'?"),
        ("    source: .", "    sorce: .", 11, "Did you mean 'source'?"),
        ("source: .", "source: https://example.invalid/a.git", 11, "{git: URL"),
        ("api: flash-attn", "api: flash", 14, "Did you mean 'flash-attn'?"),
        ("api: flash-attn", "required: [sofcap]", 14, "Did you mean 'softcap'?"),
        ("parser: triton", "praser: triton", 19, "Did you mean 'parser'?"),
        ("labels: [h100]", "lables: [h100]", 22, "runners[1].lables"),
        ("platform: cuda13.0", "platform: cuda13", 28, "Did you mean 'cuda13."),
        ("    network: host", "\tnetwork: host", 7, "tab"),
        ("    network: host", "    image: other", 7, "repeats the key of line 5"),
        ("version: 1", "version:\N{NO-BREAK SPACE}1", 1, "no-break space"),
        ("version: 1", "version: 2", 1, "Upgrade fa-ci"),
    ],
)
def test_a_mistake_is_named_with_its_line(loaded, old, new, line, message):
    with pytest.raises(UsageError) as raised:
        loaded(EXAMPLE.replace(old, new))
    assert f"fa-ci.yaml:{line}: " in str(raised.value)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "#" * (2 << 20),
        "a: " + "[" * 100_000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 25)),
    ],
    ids=["size", "depth", "recursion", "aliases"],
)
def test_limits(loaded, text):
    with pytest.raises(UsageError, match="limit"):
        loaded(text)


@given(
    st.recursive(
        st.sampled_from(["", "rocm6.0", "3.1", "tests", ".", None]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(
                    ["platforms", "packages", "runners", "p", "extends", "source", "triton", "tests", "compile"]
                ),
                inner,
                max_size=3,
            )
        ),
    )
)
def test_any_shape_of_file_loads_or_is_explained(tmp_path_factory, content):
    file = tmp_path_factory.mktemp("config") / "fa-ci.yaml"
    for wrapped in (content, {"packages": {"p": content}}, {"platforms": {"rocm6.0": content}}):
        file.write_text(yaml.safe_dump(wrapped))
        try:
            assert "cpu" in load(file).platforms
        except UsageError as error:
            assert ".yaml:" in str(error)


@pytest.mark.parametrize("name", ["sm_90", "SM90", "9.0", "sm_90a", "H100"])
def test_spellings_of_an_architecture(name):
    assert load().target(name).arch == "sm_90"


def test_the_default_package(loaded):
    assert load().default_package() == "fa-kernels"
    assert loaded(EXAMPLE).default_package() == "my-attention"
    with pytest.raises(UsageError, match="--package: a, b"):
        loaded("packages: {a: {source: .}, b: {source: .}}").default_package()
