"""Where the kernel gives no help, the frameworks' compiled savers change no real file."""

import json

from absl.testing import absltest

from tests.support import base, workspaces


class SaversTest(base.TestCase):
    def test_each_reads_back_what_it_saved(self):
        code = """
            import h5py, numpy as np, torch
            import safetensors.numpy as safetensors

            def with_h5py(path):
                with h5py.File(path, "w") as file:
                    file["w"] = ones
                with h5py.File(path) as file:
                    return file["w"][:]

            ones, here = np.ones(3), Path.cwd()
            for path in ("../best", here.parent / "best", "link", f"{here}/new"):
                torch.save(torch.tensor(ones), path)
                sums = [torch.load(path, mmap=True).sum(), with_h5py(path).sum()]
                safetensors.save_file({"w": ones}, path)
                sums.append(safetensors.load_file(path)["w"].sum())
                ones.tofile(path)
                say([*map(int, sums), int(np.fromfile(path).sum())])
        """
        app = self.write("app/main.py", "").parent
        (app / "link").symlink_to(self.write("store/best", "old"))
        self.write("best", "old")
        state = workspaces.state(self.folder)
        ran = self.spawn(*workspaces.command("python", code, app))
        self.assertEqual(workspaces.state(self.folder), state)
        outcome = json.loads(ran.out)
        self.assertEqual(outcome.get("said"), [[3] * 4] * 4, outcome)


if __name__ == "__main__":
    absltest.main()
