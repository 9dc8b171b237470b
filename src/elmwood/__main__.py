from elmwood.cli import app

app(prog_name="elmwood")
