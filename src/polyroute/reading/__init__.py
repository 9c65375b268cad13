"""Answer extraction: what the tasks share to find the answer in a model's reply.

A *cue* is a word that announces the answer, such as "Answer" or "Jibu", and a *link* is what may join the
two, such as "is". Both are listed in the language files. A *statement* is an answer that the reply gives
outright: in a box, between tags or straight after a cue. `candidates.Reader` is the place to start.
"""
