"""`model`: the models that a deployment can load."""

from typing import Annotated

import typer

from rickhouse.cli.output import print_text
from rickhouse.domain.errors import require_extra
from rickhouse.settings import Settings

app = typer.Typer(no_args_is_help=True)


@app.command("push")
def push_models(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Models, each as owner/name.")],
    stack: Annotated[str, typer.Option(help="The deployment's stack name. Uses your AWS credentials.")],
) -> None:
    """Fetch models, convert them if necessary, and upload them to a deployment's bucket."""
    with require_extra("aws"):
        from rickhouse.aws.backend import get_stack_memory_mb, get_stack_models_bucket
        from rickhouse.inference.model_upload import push_model
    settings, bucket = Settings.load(), get_stack_models_bucket(stack)
    memory_mb = get_stack_memory_mb(stack)
    for name in names:
        print_text(f"Pushed {name} ({push_model(name, bucket, memory_mb, settings) / 1e6:.0f} MB).")
