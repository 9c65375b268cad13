# `fast`, and the question's sentence vector, by which classifier=knn then finds neighbours.
defaults: [fast, _self_]
name: encoder
encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
vectors: 384              # the leading dimensions of the question's vector to keep; this encoder has 384
groups:
  question_vector:
    _target_: polyroute.features.embedding.QuestionVector
    model: ${features.encoder}
    window: ${features.window}
    precision: ${features.precision}
    vectors: ${features.vectors}
    device: ${features.device}
    models_dir: ${features.models_dir}
    download: ${features.download}
