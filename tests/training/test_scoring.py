import subprocess
import sys


def test_a_narrow_resnet_trains_without_crashing_the_process():
    program = (
        "import occamlab as ol; "
        "print(len(ol.train('resnet:width=4', 'digits', steps=20, batch_size=128).history))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0
    assert int(done.stdout) > 0
