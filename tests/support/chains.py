"""Makes up clients in which an update's values pass through a random chain of steps.

A step is a few lines that make a new `v` from the last one. A chain goes from an array or a tensor
to a number, perhaps through a test, to a whole number, and may end anywhere on the way. Its end
goes into the size of one record, which must be unknown without data, and into the values of
another, which must be exact.
"""

import random
import textwrap

from tests.support import without_data

_OPENING = """\
import bisect, collections, copy, dataclasses, functools, heapq, io, itertools, json, math
import operator, pickle, queue, statistics, struct, types, zlib
import numpy as np, torch
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord
from replies import arrays
W = np.linspace(1, 2, 64)
Pair = collections.namedtuple("Pair", "first second")
KEPT = {}
@dataclasses.dataclass
class Box:
    held: object
    @property
    def content(self):
        return self.held
    def __call__(self):
        return self.held
def same(value):
    return value
def last(*values, **named):
    return [*values, *named.values()][-1]
def yielded(value):
    yield value
def kept(value):
    global LAST
    LAST = value
def numpy_update(x, y):
    w = np.ones(64)
    for start in range(0, len(x), 20):
        w -= 0.01 * np.tile(x[start : start + 20].mean(0), 8)
    return w - 1
def torch_update(x, y):
    model = torch.nn.Linear(8, 8, bias=False)
    before = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.nn.functional.cross_entropy(model(torch.tensor(x)), torch.tensor(y)).backward()
    optimizer.step()
    flat = torch.nn.utils.parameters_to_vector
    return (flat(model.parameters()) - flat(before.parameters())).detach()
"""


def _steps(text):
    """A step is a line, or a paragraph if the text has any. A bare expression is the new `v`."""
    text = textwrap.dedent(text).strip()
    steps = text.split("\n\n" if "\n\n" in text else "\n")
    return [step if "v = " in step else f"v = {step}" for step in steps]


# These pass on a value of any kind.
_CARRIERS = _steps("""
    same(v)
    last(1, v)
    last(1, key=v)
    last(*[0, v])
    last(**{"a": v})
    (lambda: v)()
    functools.partial(same, v)()
    next(yielded(v))
    [one for one in yielded(v)][0]
    [0, v][1]
    (v, 0)[-2]
    {"a": {"b": v}}["a"]["b"]
    dict(a=v).get("a")
    list({"a": v}.values())[0]
    Pair(0, v).second
    Box(v).content
    Box(v)()
    getattr(Box(v), "held")
    dataclasses.replace(Box(0), held=v).held
    dataclasses.asdict(Box(v))["held"]
    vars(Box(v))["held"]
    operator.attrgetter("held")(Box(v))
    operator.itemgetter(1)([0, v])
    types.SimpleNamespace(a=v).a
    collections.deque([0, v], maxlen=2).pop()
    collections.OrderedDict([("a", v)]).popitem()[1]
    copy.deepcopy([v])[0]
    copy.copy(v)
    pickle.loads(pickle.dumps({"a": v}))["a"]
    list(map(same, [v]))[0]
    list(zip([0], [v]))[0][1]
    dict(enumerate([v]))[0]
    list(itertools.chain([0], [v]))[1]
    functools.reduce(last, [0, 1, v])
    next(reversed([0, v]))
    _, *(v,) = 0, v; v = v
    KEPT["a"] = v; v = KEPT.pop("a")
    kept(v); v = LAST
    held = []; held.append(v); v = held.pop()
    held = queue.Queue(); held.put(v); v = held.get()
    held = collections.defaultdict(list); held["a"].append(v); v = held["a"][0]
""")
_BOTH = """
    2 * v + 1
    -v
    abs(v) ** 0.5
    v / (1e-9 + abs(v).max())
    v - v.mean()
    v * (v > 0)
    v.reshape(8, 8).T.flatten()
    (v.reshape(8, 8) @ v.reshape(8, 8)).reshape(-1)
    v[v.argsort()]
    v.clip(-1, 1)
    sum([v, v])
    v = v * 1; v *= 3
    v = v * 1; v[3] = 0
"""
_TO_NUMBER = """
    v.sum()
    v.std().item()
    float(v[3])
    v.tolist()[5]
    abs(v).max()
    v @ v
    max(v.tolist())
    sum(float(one) ** 2 for one in v[:4])
    sorted(v.tolist())[2]
    statistics.mean(v.tolist())
    math.fsum(v.tolist())
    (v > 0).sum() / len(v)
"""
_TO_WHOLE = """
    1 + int((v > 0).sum()) % 8
    1 + (v > 0).sum() % 8
    1 + v.argmax() % 8
    1 + v.argsort().tolist().index(0) % 8
    1 + len(v[v > 0]) % 8
    1 + len([one for one in v[:4] if one > 0])
    1 + sum(1 for one in v[:4] if one > 0)
    1 + [one > 0 for one in v.tolist()].count(True) % 8
    1 + len({round(one, 1) for one in v.tolist()}) % 8
"""
_STEPS = {
    ("array", "array"): _steps(
        _BOTH
        + """\
    np.tanh(v)
    v[::-1].copy()
    v.astype("float32")
    np.concatenate([v[32:], v[:32]])
    np.stack([v, W]).mean(0)
    np.where(v > 0, W, 0.5)
    np.cumsum(np.sort(v))
    np.einsum("i,i->i", v, W)
    np.fft.ifft(np.fft.fft(v)).real
    np.array(v.tolist())
    np.array([float(one) for one in v])
    np.fromiter((one for one in v), float)
    np.array(list(map(abs, v)))
    np.frombuffer(v.tobytes(), v.dtype).copy()
    np.apply_along_axis(np.sort, 0, v)
    np.vectorize(abs)(v)
    np.array(list(v.flat))
    Array(v).numpy()
    ArrayRecord([v]).to_numpy_ndarrays()[0]
    into = np.zeros(64); into[:] = v; v = into
    into = np.zeros(64); view = into[:32]; view += v[:32]; v = into
    into = np.zeros(64); np.add(v, 1, out=into); v = into
    into = np.zeros(64); np.multiply(v, 2, into); v = into
    into = np.zeros(64); np.copyto(into, v); v = into
    into = np.zeros(64); into[v > 0] = 1; v = into
    into = np.zeros(64); into.flat[3] = v[0]; v = into
    into = np.zeros(64); np.add.at(into, v.argsort()[:9], 1); v = into
    file = io.BytesIO(); np.save(file, v); file.seek(0); v = np.load(file)
    np.save("kept.npy", v); v = np.load("kept.npy")
    """
    ),
    ("tensor", "tensor"): _steps(
        _BOTH
        + """\
    torch.tanh(v)
    v.flip(0).clone()
    v.double().float()
    torch.cat([v[32:], v[:32]])
    torch.where(v > 0, 1.0, 0.5)
    v.sort().values.cumsum(0)
    v.topk(64)[0]
    torch.nn.functional.softmax(v, 0)
    torch.nn.Linear(64, 64)(v.float()).detach()
    torch.tensor(v.tolist())
    torch.stack(list(v))
    v.data
    into = torch.zeros(64); into.copy_(v); v = into
    into = torch.zeros(64); into.view(8, 8)[0].add_(v[:8]); v = into
    into = torch.zeros(64); into.numpy()[:] = v.numpy(); v = into
    into = torch.zeros(64); into.scatter_(0, v.topk(4).indices, 1.0); v = into
    into = torch.zeros(64); into.masked_fill_(v > 0, 1); v = into
    into = torch.zeros(64); into.data = v; v = into
    net = torch.nn.PReLU(64); net.load_state_dict({"weight": v}); v = net.weight.detach()
    net = torch.nn.PReLU(64); net.weight.data.add_(v); v = net.state_dict()["weight"]
    leaf = torch.ones(64, requires_grad=True); (leaf * v).sum().backward(); v = leaf.grad
    file = io.BytesIO(); torch.save(v, file); file.seek(0); v = torch.load(file)
    ArrayRecord({"a": v}).to_torch_state_dict()["a"]
    """
    ),
    ("array", "tensor"): _steps("torch.from_numpy(v.copy()).float()\ntorch.tensor(v).float()"),
    ("tensor", "array"): _steps("v.numpy()\nnp.asarray(v)\nv.detach().cpu().numpy()"),
    ("array", "number"): _steps(_TO_NUMBER) + _steps("np.linalg.norm(v)\nnp.percentile(v, 9)"),
    ("tensor", "number"): _steps(_TO_NUMBER) + _steps("v.norm()\ntorch.quantile(v, 0.9).item()"),
    ("array", "whole"): _steps(_TO_WHOLE) + _steps("1 + np.count_nonzero(v) % 8"),
    ("tensor", "whole"): _steps(_TO_WHOLE) + _steps("1 + v.count_nonzero().item() % 8"),
    ("number", "number"): _steps("""
        3 * v - 1
        1 / (1 + abs(v))
        v**2
        v % 7
        math.log1p(abs(v))
        float(np.sqrt(abs(float(v))))
        round(float(v), 3)
        min(v, 1e9)
        max([-1e9, v])
        sum([v, 1])
        divmod(float(v), 7)[1]
        operator.add(v, 1)
        np.float32(float(v))
        np.mean([float(v), 1])
        torch.tensor(float(v))
        heapq.nlargest(1, [-1e9, float(v)])[0]
        json.loads(json.dumps(float(v)))
        float(f"{v:.9f}")
        float(str(float(v)))
        struct.unpack("d", struct.pack("d", v))[0]
        MetricRecord({"a": float(v)})["a"]
        ConfigRecord({"a": [float(v)]})["a"][0]
        total = 0.0; total += v; v = total
    """),
    ("number", "truth"): _steps("""
        v > 0.5
        v != 0
        1e-3 < v < 1e9
        1e-3 < v and v < 1e9
        v < -1e9 or v > 1e9
        bool(v)
        not v
        math.isclose(v, 1)
        np.isfinite(float(v))
        np.allclose(float(v), 1)
        operator.lt(v, 1e9)
        (float(v), 0) < (1e9, 0)
        float(v) in (0.0, 1.0)
        any(v > bound for bound in (1e9, 2e9))
        all([True, v < 1e9])
    """),
    ("truth", "truth"): _steps("not v\nbool(v)\nv and True\nFalse or v\nv == True\nv & True"),
    ("truth", "whole"): _steps("""
        2 if v else 5

        v and 2 or 5

        [2, 5][int(v)]

        {True: 2, False: 5}[bool(v)]

        2 + 3 * v

        int(np.where(bool(v), 2, 5))

        (lambda: 2, lambda: 5)[bool(v)]()

        len([one for one in range(4) if one < 2 or v])

        len(list(filter(None, [1, v])))

        next((size for size, is_fit in ((2, v), (5, True)) if is_fit))

        if v:
            v = 2
        else:
            v = 5

        size = 2
        if not v:
            size += 3
        v = size

        for size in (2, 5):
            if v:
                break
        v = size

        size = 1
        while size < 4 and v:
            size *= 2
        v = size

        sizes = [1]
        for _ in range(3):
            if v:
                continue
            sizes.append(1)
        v = len(sizes)

        def choose(flag):
            if flag:
                return 2
            return 5
        v = choose(v)

        match bool(v):
            case True:
                v = 2
            case _:
                v = 5

        try:
            assert v
            v = 2
        except AssertionError:
            v = 5

        try:
            if v:
                raise ValueError
            v = 2
        except ValueError:
            v = 5
    """),
    ("number", "whole"): _steps("""
        1 + int(abs(v)) % 8
        1 + math.ceil(abs(v) / 1e9) % 8
        1 + round(float(v) / 1e9) % 8
        1 + int(np.clip(float(v), 0, 7))
        max(1, min(8, int(v * 1e-9)))
        1 + bisect.bisect([-1e9, 1e9], v)
        1 + np.digitize(float(v), [-1e9, 1e9])
        1 + int(np.searchsorted([-1e9, 1e9], float(v)))
        [2, 3, 5][int(abs(v) / 1e9) % 3]
        min((2, 5), key=lambda size: abs(size - v))
        1 + len(f"{v:.1f}") % 8
    """),
    ("whole", "whole"): _steps("""
        int(v)
        9 - v
        max(1, v)
        np.int64(int(v))
        torch.tensor(int(v))
        list(range(9))[v]
        {size: size for size in range(9)}[int(v)]
        int(str(int(v)))
        len(range(v))
        np.arange(9)[int(v)]
        sum(1 for _ in range(v))
        json.loads(json.dumps(int(v)))
    """),
}
_SIZED_BY_A_MASK = """
    v[v > 0]
    v[abs(v) < 1e9]
    W[np.asarray(v != 0)]
    [float(one) for one in v[:4] if one > 0]
    list(zlib.compress(np.asarray(v).tobytes()))
    list(json.dumps(v.tolist()).encode())
    sorted(set(v.tolist()))
"""
# What is sent, for a last value of each kind.
_SIZES = {
    "array": _steps(_SIZED_BY_A_MASK) + _steps("np.unique(v)\nnp.nonzero(v)[0]\nnp.trim_zeros(v)"),
    "tensor": _steps(_SIZED_BY_A_MASK) + _steps("v.unique()\nv.nonzero()\nv.to_sparse().values()"),
    "number": _steps("W[W > float(v)]\nnp.arange(0, 9, 1 + abs(float(v)))\nlist(str(v).encode())"),
    "truth": _steps("W if v else W[:2]\n[W[:2], W][bool(v)]\nW.astype('f2' if v else 'f4')"),
    "whole": _steps("""
        W[:v]
        W[:: int(v)]
        np.zeros(int(v))
        np.zeros((2, int(v)))
        torch.ones(v)
        [0.5] * int(v)
        [0.5 for _ in range(v)]
        np.repeat(W, int(v))
        np.hamming(np.int64(int(v)))
        np.array_split(W, int(v))[0]
        np.random.default_rng(0).choice(W, int(v))
        torch.tensor(W).topk(int(v)).values
        torch.nn.Linear(2, int(v)).weight.detach()
        list(itertools.islice(W, int(v)))
        list(collections.deque(W, maxlen=int(v)))
        list(bytes(int(v)))
        [W[:size] for size in range(9)][v]
        [w for w, _ in zip([W] * 9, range(v))]
        [a + b for a, b in zip([W] * 9, ([W] * 9)[:v])]
    """),
}
_VALUES = dict.fromkeys(["array", "tensor"], "v") | dict.fromkeys(
    ["number", "truth", "whole"], "W * float(v)"
)


def chain(chance, name):
    """Returns the source of one case."""
    kind = chance.choice(["array", "tensor"])
    lines = [f"v = {'numpy' if kind == 'array' else 'torch'}_update(x, y)"]
    for _ in range(chance.randint(1, 9)):
        way = chance.choice([way for way in _STEPS if way[0] == kind])
        lines += [chance.choice(_CARRIERS)] if chance.random() < 0.4 else []
        lines.append(chance.choice(_STEPS[way]))
        kind = way[1]
    lines += [f'value = arrays({_VALUES[kind]})["arrays"]', chance.choice(_SIZES[kind])]
    lines.append('return {"value": value, "size": arrays(v)["arrays"]}')
    return f"def {name}(x, y):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def faults(seed, count):
    """Rehearses `count` chains as one app. Returns the source of each that fails, and why."""
    chance = random.Random(seed)
    sources = {name: chain(chance, name) for name in (f"known_{at}" for at in range(count))}
    without, real = without_data.rehearse_both_ways(_OPENING + "".join(sources.values()))
    if not without.complete:
        return [f"seed {seed} is not complete: {without.warnings}"]
    found = []
    for name, source in sources.items():
        sizes, right = (_bytes(without_data.reply(run, name)) for run in (without, real))
        if sizes["size"] is not None:
            found.append(f"{source}has an exact size")
        if sizes["value"] != right["value"]:
            found.append(f"{source}has a value of {sizes['value']} bytes, not {right['value']}")
    return found


def _bytes(reply):
    return {tensor.path.split("/")[1]: tensor.bytes for tensor in reply.tensors}
