"""The section on how the data and the model were read, which every report on a problem has."""

import math

from occamlab.data import Split
from occamlab.report.section import Names, Notes, Section, Summary, Table
from occamlab.workflows.problem import Problem


def section(problem: Problem) -> Section:
    data, model = data_summary(problem.split), model_summary(problem)
    data["input_shape"] = list(problem.reading.input_shape)
    summary = {"data": data, "model": model, "task": task_summary(problem)}
    return Section(
        "How the data and the model were read",
        summary,
        body=[*data_blocks(data, summary["task"]), Notes(model["notes"])],
    )


def title(problem: Problem) -> str:
    return f"{problem.network.description} on {problem.split.train.name}"


def data_summary(split: Split) -> Summary:
    train, test = split
    graph = train.context.get("graph")
    return {
        "name": train.name,
        "kind": train.kind,
        "rows": len(train) + len(test),
        "train_rows": len(train),
        "test_rows": len(test),
        "features": graph.features.shape[1] if graph else math.prod(train.input_shape),
        "classes": len(train.classes),
        "class_names": list(train.classes),
        "target": train.target,
        "scaling": train.scaling,
        "notes": list(train.notes),
    }


def model_summary(problem: Problem) -> Summary:
    network = problem.network
    notes = list(network.notes)
    return {"description": network.description, "parameters": network.weights, "notes": notes}


def task_summary(problem: Problem) -> Summary:
    classes, first = problem.split.train.classes, problem.task.binary().first_positive
    return {"label_0": list(classes[:first]), "label_1": list(classes[first:])}


def data_blocks(data: Summary, task: Summary) -> list[Table | Notes]:
    size = " x ".join(f"{side:,}" for side in data.get("input_shape") or [data["features"]])
    facts = [
        ("Rows", f"{data['train_rows']:,} for training, and {data['test_rows']:,} for testing"),
        ("Each input", f"{size} {'tokens' if data['kind'] == 'tokens' else 'features'}"),
        ("The label's column", None if data["target"] is None else Names([data["target"]])),
        ("Two-class task, label 0", Names(task["label_0"])),
        ("Two-class task, label 1", Names(task["label_1"])),
    ]
    return [Table(facts), Notes([data["scaling"], *data["notes"]])]
