"""Under each framework, training must give what a plain loop gives."""

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from occamlab.optim import AGD, Modular
from tests.optim.zoo import loss_of, problem, train, weights

pytestmark = pytest.mark.slow
STEPS = 6
MAKERS = {"AGD": AGD, "Modular": lambda model: Modular(model, steps=STEPS)}
each_optimizer = pytest.mark.parametrize("name", MAKERS)


def plain_result(name):
    model, x, y = problem()
    train(model, MAKERS[name](model), x, y, STEPS)
    return weights(model)


@each_optimizer
@pytest.mark.filterwarnings("ignore")
def test_lightning_trains_and_resumes(name, tmp_path):
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = problem()[0]

        def training_step(self, batch):
            return loss_of(self.model, *batch)

        def configure_optimizers(self):
            return MAKERS[name](self)

    def fit(epochs, checkpoint=None):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            max_epochs=epochs, accelerator="cpu", default_root_dir=tmp_path, **quiet
        )
        module = Classifier()
        trainer.fit(module, DataLoader(TensorDataset(*problem()[1:]), 16), ckpt_path=checkpoint)
        return module, trainer.checkpoint_callback.best_model_path

    _, halfway = fit(STEPS // 2)
    assert torch.equal(weights(fit(STEPS, halfway)[0]), plain_result(name))


@each_optimizer
@pytest.mark.filterwarnings("ignore")
def test_the_hugging_face_trainer_trains_and_resumes(name, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    no_dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    config = GPT2Config(vocab_size=11, n_positions=8, n_embd=16, n_layer=1, n_head=2, **no_dropout)
    tokens = torch.tensor([[1, 4, 2, 8, 5, 7, 1, 4]])
    labels = tokens.index_fill(1, torch.tensor(0), -100)  # or Trainer counts it in the mean

    def fresh():
        torch.manual_seed(0)
        model = GPT2LMHeadModel(config)
        return model, MAKERS[name](model)

    def fit(checkpoint=None):
        model, optimizer = fresh()
        arguments = TrainingArguments(
            tmp_path,
            max_steps=STEPS,
            save_steps=STEPS // 2,
            lr_scheduler_type="constant",
            max_grad_norm=0,
            use_cpu=True,
            report_to="none",
        )
        rows = [{"input_ids": tokens[0], "labels": labels[0]}]
        Trainer(model, arguments, train_dataset=rows, optimizers=(optimizer, None)).train(
            checkpoint
        )
        return model

    plain, optimizer = fresh()
    start = plain(tokens, labels=labels).loss
    for _ in range(STEPS):
        optimizer.zero_grad()
        plain(tokens, labels=labels).loss.backward()
        optimizer.step()
    trained = fit()
    assert trained(tokens, labels=labels).loss < start
    assert torch.allclose(trained(tokens).logits, plain(tokens).logits, atol=1e-3)
    assert torch.equal(weights(fit(str(tmp_path / f"checkpoint-{STEPS // 2}"))), weights(trained))
