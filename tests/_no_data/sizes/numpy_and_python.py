"""NumPy and Python's own containers."""

import base64
import collections
import contextlib
import csv
import dataclasses
import heapq
import io
import itertools
import json
import pickle
import shutil
import subprocess
import tarfile
import tempfile
import threading
import zipfile
import zlib
from pathlib import Path

import numpy as np
from flwr.app import Array, ArrayRecord, MetricRecord
from replies import arrays, config, metrics


def trained(x, y):
    w = np.ones((8, 30))
    for start in range(0, len(x), 10):
        batch = x[start : start + 10]
        w = w - 0.01 * batch.T @ (batch @ w - y[start : start + 10, None])
    return w


def known_update(x, y):
    return arrays(trained(x, y))


def known_update_in_place_keeps_the_dtype(x, y):
    w = np.ones(8, "float32")
    w -= x.T @ y
    return arrays(w)


def known_update_of_each_layer(x, y):
    layers, steps = [np.ones(8), np.ones((2, 8))], [x.mean(0) for _ in range(2)]
    return arrays(*[w - 0.1 * step for w, step in zip(layers, steps, strict=False)])


def known_top_k(x, y):
    w = trained(x, y).ravel()
    top = np.argsort(-abs(w))[:24]
    return arrays(w[top], top)


def known_clipped_and_quantized(x, y):
    w = trained(x, y).astype("float32")
    w = w * min(1, 2 / float(np.linalg.norm(w))) / len(x)
    return arrays(w, (w * 127).astype("int8"))


def known_pickle(x, y):
    return config(blob=pickle.dumps([trained(x, y)]))


def known_counts_of_fixed_classes(x, y):
    counts, listed = np.zeros(5, "int64"), [0] * 5
    for label in y:
        counts[label] += 1
        listed[label] += 1
    return arrays(counts) | metrics(counts=listed)


def known_histograms(x, y):
    counts, edges = np.histogram(x[:, 0], bins=np.linspace(-2, 2, 6))
    shares, _ = np.histogram(x, 7, density=True)
    record = ArrayRecord([edges, shares, np.histogram(y)[0]])
    return {"arrays": record} | metrics(a=counts.tolist(), b=[int(n) for n in counts])


def unknown_behind_a_test_on_a_bin(x, y):
    counts, _ = np.histogram(y, 5)
    return arrays(np.ones(5 if counts[1] == 8 else 1))


def unknown_rank_by_energy(x, y):
    sizes = np.linalg.svd(np.eye(8, 30) * 1e6 + trained(x, y))[1]
    energy = np.cumsum(sizes) / sizes.sum()
    ranks = np.searchsorted(energy, 0.7), (energy < 0.7).sum(), np.argmax(energy > 0.7)
    return arrays(*[sizes[:rank] for rank in ranks])


def known_number_of_large_weights(x, y):
    w = trained(x, y)
    large = (abs(w) > 0.5).sum()
    return arrays(w / (1 + large), [large]) | metrics(large=int(large))


def unknown_bins_that_are_not_empty(x, y):
    counts, _ = np.histogram(x, 50)
    return arrays(counts[counts > 3], np.flatnonzero(counts))


def unknown_bins_from_the_data(x, y):
    return arrays(np.histogram(x, "auto")[0], np.histogram(y, np.unique(y))[0])


def unknown_edges_of_the_datas_dtype(x, y):
    return arrays(np.histogram(x, 4)[1], np.histogram(x, 4, weights=x)[0])


def known_metrics(x, y):
    losses = [float(row.sum()) for row in x]
    return metrics(a=float(np.mean(losses)), b=len(x), c=x.shape[1], d=losses[-1])


def known_loss_of_each_epoch(x, y):
    return metrics(losses=[float(x.mean()) for epoch in range(4)])


@dataclasses.dataclass
class Result:
    loss: float
    weights: list


def known_through_a_dataclass(x, y):
    result = Result(x.mean().item(), [np.ones(3)])
    return arrays(*result.weights) | config(last=result.loss, rows=len(x))


def known_behind_a_guard(x, y):
    assert len(x) == len(y) and not np.isnan(x).any()
    if len(x) == 0 or not len(y):
        raise ValueError("empty")
    if x.mean() > 0:
        print(f"{x.mean():.2f}")
    return arrays(np.ones(3))


def unknown_threshold(x, y):
    change = trained(x, y) - 1
    return arrays(change[abs(change) > 0.5])


def unknown_nonzero(x, y):
    return arrays(np.flatnonzero(trained(x, y) - 1))


def unknown_compressed(x, y):
    return config(blob=zlib.compress(trained(x, y).tobytes()))


def unknown_bytes_without_zeros(x, y):
    return config(blob=trained(x, y).astype("int8").tobytes().translate(None, b"\0"))


def known_joined_bytes(x, y):
    return config(blob=b"".join(row.tobytes() for row in trained(x, y)))


def unknown_compressed_file(x, y):
    np.savez_compressed(buffer := io.BytesIO(), trained(x, y))
    return config(blob=buffer.getvalue())


def unknown_pickled_data(x, y):
    pickle.dump(x, buffer := io.BytesIO())
    return config(blob=buffer.getvalue())


def unknown_saved_file(x, y):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x", x)
        with open(f"{folder}/x.npy", "rb") as file:
            return config(blob=file.read())


@contextlib.contextmanager
def checkpoint(x, y):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "saved").mkdir()
        np.savez_compressed(path := Path(folder, "saved", "w.npz"), trained(x, y))
        yield path, Path(folder, "new")


def known_file_beside_a_checkpoint(x, y):
    with checkpoint(x, y) as (_, new):
        new.write_text("round 1")
        return config(text=new.read_text())


def unknown_copied_folder(x, y):
    with checkpoint(x, y) as (path, new):
        shutil.copytree(path.parent, new)
        return config(blob=(new / path.name).read_bytes())


def unknown_output_of_a_program(x, y):
    with checkpoint(x, y) as (path, _):
        return config(blob=subprocess.check_output(["gzip", "-c", path]))


def unknown_zip_in_memory(x, y):
    with checkpoint(x, y) as (path, _), zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.write(path, "w")
    return config(blob=buffer.getvalue())


def unknown_tar_file(x, y):
    with checkpoint(x, y) as (path, new):
        with tarfile.open(new, mode="w:gz") as archive:
            archive.add(path, "w")
        return config(blob=new.read_bytes())


def unknown_csv_log(x, y):
    with tempfile.TemporaryDirectory() as folder:
        for mode in "waa":
            with open(f"{folder}/log.csv", mode) as file:
                csv.writer(file).writerow([mode, float(trained(x, y).sum())])
        return config(text=Path(folder, "log.csv").read_text())


def saved_in_a_thread(x, y):
    with tempfile.TemporaryDirectory() as folder:
        saver = threading.Thread(target=np.save, args=(f"{folder}/w.npy", trained(x, y)))
        saver.start()
        saver.join()
        return np.load(f"{folder}/w.npy")


def known_saved_in_a_thread(x, y):
    return arrays(saved_in_a_thread(x, y))


def unknown_saved_in_a_thread_and_masked(x, y):
    w = saved_in_a_thread(x, y)
    return arrays(w[w > 0])


def unknown_json(x, y):
    return config(loss=json.dumps({"loss": float(x.mean())}))


def unknown_text(x, y):
    return config(text=f"{len(x)} rows")


def unknown_widened_dtype(x, y):
    w = np.ones(8, "float32")
    w = w - 0.1 * (x.T @ y)
    return arrays(w)


def unknown_broadcast(x, y):
    return arrays(np.ones(8) - x)


def unknown_width(x, y):
    return arrays(np.zeros(x.shape[1]), np.ones(3))


def unknown_floor_of_a_length(x, y):
    return arrays(np.zeros(max(len(x), 1000)))


def unknown_share_of_a_length(x, y):
    return metrics(zeros=[0] * (len(x) // 1000))


def unknown_slice(x, y):
    return arrays(np.ones(10)[: len(x)])


def unknown_vocabulary(x, y):
    return config(words=sorted({str(label) for label in y}))


def unknown_counter(x, y):
    counts = collections.Counter()
    for label in y:
        counts[f"class {label}"] += 1
    return metrics(**counts)


def unknown_set(x, y):
    seen = set()
    for label in y:
        seen.add(int(label))
    return arrays(np.zeros((len(seen), 4)))


def unknown_prototypes(x, y):
    by_class = collections.defaultdict(list)
    for row, label in zip(x, y, strict=False):
        by_class[label].append(row)
    means = {str(c): Array(np.mean(rows, 0)) for c, rows in by_class.items()}
    return {"arrays": ArrayRecord(means)}


def unknown_buckets(x, y):
    buckets = [[] for _ in range(5)]
    for label in y:
        buckets[label].append(1.0)
    return arrays(*buckets)


def unknown_record_keys(x, y):
    record = ArrayRecord()
    for label in np.unique(y):
        record[f"class-{label}"] = Array(np.ones(4))
    return {"arrays": record}


def unknown_loss_of_each_batch(x, y):
    losses = []
    for row in x:
        losses.append(float(row.sum()))
    return metrics(losses=losses)


def unknown_list_metric(x, y):
    return metrics(counts=np.bincount(y).tolist())


def unknown_list_of_a_generator(x, y):
    def sums():
        for _row in x:
            yield 1.0

    return metrics(sums=list(sums()))


def unknown_one_for_each_row(x, y):
    return arrays(*[np.ones(2) for _ in x])


class Meter:
    def __init__(self):
        self.seen = []

    def add(self, value):
        self.seen.append(value)


def unknown_every_tenth_of_a_helpers_list(x, y):
    meter = Meter()
    for _row in x:
        meter.add(1.0)
    return metrics(seen=meter.seen[::10])


def unknown_pickled_object(x, y):
    meter = Meter()
    meter.rows = x
    return config(blob=pickle.dumps(meter))


def unknown_bytes_named_like_a_metric(x, y):
    return config(loss=base64.b64encode(x.tobytes()))


def unknown_generator(x, y):
    return arrays(np.fromiter((1.0 for _ in y), float)[5:])


def unknown_residuals(x, y):
    return arrays(np.ones(8) - 2 * x)


def unknown_sum_that_starts_as_one_zero(x, y):
    total = np.zeros(1)
    total = total + x.sum(0)
    return arrays(total)


def unknown_row_as_a_list(x, y):
    return metrics(first=x.tolist()[0])


def known_default_of_a_later_call(x, y):
    def zeros(data, size=3):
        return np.zeros(size)

    return arrays(zeros(x))


def known_syntax_that_is_rewritten(x, y):
    match {"sizes": [1, 2]}:
        case {"sizes": [first, *rest]} if first < 2:
            rest[0] += 1
    grid = np.zeros((3, 3))
    grid[1:, ::2] += 1
    return arrays(np.flatnonzero(grid), np.ones(rest)) | config(text=f"{rest!r:>9}")


def unknown_large_counts(x, y):
    counts = np.array([len(x), len(y) * 100])
    return arrays(counts[counts > 1000])


def unknown_keys_of_an_update(x, y):
    sent = {"loss": 1.0}
    sent.update({f"class {label}": 1.0 for label in y})
    return {"metrics": MetricRecord(sent)}


def unknown_numbers_of_examples(x, y):
    return metrics(num_examples_by_class=np.bincount(y).tolist())


def unknown_classes_that_are_there(x, y):
    counts = np.zeros(20, "int64")
    np.add.at(counts, y, 1)
    return arrays(np.flatnonzero(counts))


def unknown_classes_that_are_missing(x, y):
    missing = np.ones(9, bool)
    missing[y] = False
    return arrays(np.ones((9, 8))[missing])


def unknown_outliers(x, y):
    spreads = np.array([float(x[:, at].std()) for at in range(8)])
    return arrays(np.flatnonzero(spreads > 1.1 * spreads.mean()))


def known_fixed_mask(x, y):
    return arrays(trained(x, y)[np.arange(8) % 2 == 0])


def known_top_k_of_a_few(x, y):
    w = trained(x, y)[0]
    return arrays(w[np.argpartition(abs(w), -3)[-3:]])


def known_best_of_equals(x, y):
    return arrays(min([trained(x, y), np.ones((8, 30))], key=np.linalg.norm))


def unknown_layer_by_its_key(x, y):
    w = trained(x, y)
    return arrays(max([w, w[0], w[1, :5]], key=lambda layer: abs(layer - 1).sum()))


def unknown_layer_by_argmax(x, y):
    layers = [w := trained(x, y), w[0], w[1, :5]]
    return arrays(layers[np.argmax([abs(layer - 1).sum() for layer in layers])])


def unknown_count_in_a_dict(x, y):
    state = {"steps": 0}

    def step():
        state["steps"] += 1

    for _row in x:
        step()
    return arrays(np.zeros(state["steps"] // 10))


def unknown_largest_few(x, y):
    return metrics(largest=heapq.nlargest(20, y.tolist()))


def known_list_in_a_list(x, y):
    return metrics(first=[[1.0, 2.0] for _ in x][0])  # noqa: RUF015


def unknown_one_for_each_row_beside_arrays(x, y):
    return arrays(*[w for w, _ in zip([np.ones(2)] * 50, x, strict=False)])


class Changes:
    def __init__(self):
        self.kept = []

    def log(self, value):
        self.kept.append(value)


def unknown_behind_a_call_that_does_more_than_log(x, y):
    changes = Changes()
    if x.mean() > 0:
        changes.log(1.0)
    return arrays(np.array(changes.kept))


def unknown_list_under_the_name_of_a_metric(x, y):
    return metrics(loss=json.loads(json.dumps(x[0].tolist())))


def known_sum_of_the_data_in_a_config(x, y):
    return config(anything=x.sum() / (1 + y.max().item()) * np.float64(1))


def unknown_mask_of_the_data_beside_weights(x, y):
    return arrays(np.ones(8) * (x > 0))


def unknown_update_that_keeps_the_rows(x, y):
    w = np.ones(8)
    w = w - 0.1 * np.abs(x)
    return arrays(w)


def unknown_product_with_weights_from_the_data(x, y):
    return arrays(x @ x[:8] + np.ones(8))


def unknown_dtype_of_the_data(x, y):
    return arrays(np.ones(3).astype(x.dtype), np.zeros((2, 2), y.dtype))


def unknown_type_of_the_data(x, y):
    return arrays(np.ones(3 if type(x) is list else 5))


def unknown_entry_that_may_be_none(x, y):
    row = dict(zip(map(str, y), x, strict=False))
    return arrays(np.ones(3 if row["1"] is None else 5))


def unknown_guesses_that_agree(x, y):
    w = np.zeros((x.shape[1], 10))
    return arrays(w[:16], np.ones(min(len(w), 12)), np.ones(1 + w.shape[0] // 10**6))


def unknown_rows_of_a_known_width(x, y):
    w = trained(x, y)
    return arrays(w[w.sum(1) > 0], np.zeros((x.shape[1], 10)).T * 2)


def known_adding_into_a_layer_that_the_data_chose(x, y):
    layers = [np.ones(3), np.ones((2, 2))]
    layers[int(x.sum() > 0)] += 0.5
    return arrays(*layers)


def unknown_by_the_layer_that_was_added_into(x, y):
    layers = [np.ones(3), np.ones((2, 2))]
    layers[int(x.sum() > 0)] += 0.5
    return arrays(layers[0][layers[0] > 1])


def known_pickled_object_of_floats(x, y):
    return config(blob=pickle.dumps(Result(float(x.mean()), [trained(x, y), float(x.std()) > 1])))


def unknown_by_a_float_that_was_pickled(x, y):
    loaded = pickle.loads(pickle.dumps(Result(float(x.mean()), [])))
    return arrays(np.ones(1 + int(abs(loaded.loss) / 1e9)))


def unknown_pipe_of_a_program(x, y):
    with checkpoint(x, y) as (path, _):
        process = subprocess.Popen(["gzip", "-c", path], stdout=subprocess.PIPE)
        return config(blob=process.communicate()[0])


def unknown_file_that_a_program_overwrites(x, y):
    with checkpoint(x, y) as (path, new):
        new.write_text("")
        subprocess.run(["cp", path, new], check=True)
        return config(blob=new.read_bytes())


def unknown_by_a_target_given_by_position(x, y):
    found = []
    worker = threading.Thread(None, found.extend, args=(y,))
    worker.start()
    worker.join()
    return arrays(np.ones(len(found)))


def unknown_by_a_function_that_a_skipped_call_runs(x, y):
    seen = set()
    np.apply_along_axis(lambda row: seen.add(row.argmax()), 1, x)
    return arrays(np.ones(len(seen)))


def unknown_by_weights_that_are_zipped_with_the_data(x, y):
    layers = [np.ones(8), np.ones(8)]
    for w, row in zip(layers, x, strict=False):
        w -= row  # noqa: PLW2901
    return arrays(layers[0][layers[0] > 1])


def unknown_sent_in_a_loop_over_what_may_be_empty(x, y):
    sent = [np.ones(1)]
    rare = {}
    for _label in y[y == 4]:
        rare["first"] = np.ones(9)
    return arrays(*sent, *rare.values())


def unknown_step_beside_an_axis_of_one(x, y):
    return arrays(np.zeros((3, 1)) + np.unique(trained(x, y)))


def unknown_type_of_the_greater(x, y):
    return arrays(np.ones(5, "int8") * max(1, float(x.std())))


def unknown_behind_an_index_that_may_be_missing(x, y):
    try:
        y[100]
    except IndexError:
        return arrays(np.ones(2))
    return arrays(np.ones(9))


def unknown_bytearray_under_an_array(x, y):
    np.frombuffer(buffer := bytearray(64))[:] = trained(x, y)[:, 0]
    return config(blob=zlib.compress(buffer))


def known_update_from_data_that_was_cast(x, y):
    w, x = np.ones(8, "float32"), x.astype("float32")
    return arrays(w - 0.1 * x.T @ (x @ w), np.array([x.mean(), x.std()], "float16"))


def unknown_count_of_an_iterator(x, y):
    tickets = itertools.count()
    for _row in x:
        last = next(tickets)
    return arrays(np.ones(last // 10))


def unknown_count_that_is_capped(x, y):
    count = 0
    for _row in x:
        count = min(1 + count, 100)
    return arrays(np.ones(count // 10))


def unknown_copy_of_a_list(x, y):
    return metrics(labels=y.tolist().copy())


@contextlib.contextmanager
def forgiving():
    try:  # noqa: SIM105
        yield
    except ValueError:
        pass


def unknown_behind_an_error_that_a_context_swallows(x, y):
    size = 2
    with forgiving():
        if x.mean() > 1e9:
            raise ValueError
        size = 5
    return arrays(np.ones(size))


def unknown_count_through_another_variable(x, y):
    count = 0
    for _row in x:
        raised = count + 1
        count = raised
    return arrays(np.ones(count // 10))


def unknown_tail_of_a_list_that_is_made_anew(x, y):
    kept = []
    for _row in x:
        kept = [*kept, 1.0][-20:]
    return metrics(tail=kept[10:])


def unknown_dict_with_a_key_for_each_row(x, y):
    seen = {}
    for _row in x:
        seen[len(seen)] = 1.0
    return arrays(np.ones(len(seen) // 10))


def unknown_until_the_rows_run_out(x, y):
    rows, sent = iter(x), []
    with contextlib.suppress(StopIteration):
        for _ in range(50):
            next(rows)
            sent.append(np.ones(1))
    return arrays(*sent)


def known_other_ways_to_sum_over_the_rows(x, y):
    w, bias = np.zeros(8), np.zeros((1, 8))
    errors = x @ w - y
    steps = errors @ x, np.dot(x.transpose(), errors), x.sum(axis=0, keepdims=True)
    return arrays(w - steps[0], w - steps[1], bias - steps[2])
