# The groups and settings that every set shares.
name: ???
drop: []                  # groups to leave out
rare: top10k              # a rare word: outside the top10k, or below its text's median frequency
detector: langdetect      # or py3langid
parser: stanza            # the tagger and parser: stanza or spacy
spacy_models: {}          # another pipeline for a language: +features.spacy_models.es=es_core_news_md
stanza_options: {}        # further arguments of stanza.Pipeline
encoder: sentence-transformers/LaBSE
window: start             # what the encoder reads of a long text: its start, or both ends
precision: auto           # float32, bfloat16, int8, or auto: the fastest that the hardware has
vectors: 0                # dimensions of each response's vector to add as features; LaBSE has 768
device: null              # the encoder's; default: a GPU if there is one
models_dir: null          # a folder of NLP models, for machines that cannot download
download: true
groups:
  metadata:
    _target_: polyroute.features.question.Metadata
  question:
    _target_: polyroute.features.question.QuestionLevel
  response_quality:
    _target_: polyroute.features.response_quality.ResponseQuality
    rare: ${features.rare}
  language_id:
    _target_: polyroute.features.language_id.LanguageId
    detector: ${features.detector}
  overlap:
    _target_: polyroute.features.overlap.Overlap
