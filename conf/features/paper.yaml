# The paper's Table 7.
defaults: [base, _self_]
name: paper
groups:
  entities:
    _target_: polyroute.features.pipelines.Entities
    spacy_models: ${features.spacy_models}
    models_dir: ${features.models_dir}
    download: ${features.download}
  pos: &parsed
    _target_: polyroute.features.parsing.Pos
    parser: ${features.parser}
    spacy_models: ${features.spacy_models}
    stanza_options: ${features.stanza_options}
    models_dir: ${features.models_dir}
    download: ${features.download}
  syntax:
    <<: *parsed
    _target_: polyroute.features.parsing.Syntax
  embedding:
    _target_: polyroute.features.embedding.Embedding
    model: ${features.encoder}
    window: ${features.window}
    precision: ${features.precision}
    vectors: ${features.vectors}
    device: ${features.device}
    models_dir: ${features.models_dir}
    download: ${features.download}
