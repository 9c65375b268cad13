version: 1
formatters:
  plain: {class: polyroute.base.terminal.PrintableFormatter, format: "%(message)s"}
  dated: {class: polyroute.base.terminal.PrintableFormatter, format: "%(asctime)s %(levelname)s %(message)s"}
handlers:
  console: {class: logging.StreamHandler, formatter: plain, stream: "ext://sys.stderr"}
  file:
    class: logging.FileHandler
    formatter: dated
    encoding: utf-8
    filename: ${hydra.runtime.output_dir}/${hydra.job.name}.log
root: {level: WARNING, handlers: [console, file]}
loggers:
  polyroute: {level: INFO}
disable_existing_loggers: false
