import os

T = dict(
    spike=1.5,
    rpp=15,
    k=64,
    it=2,
    fin=4,
    zf=2.0,
    zo=4.5,
    log=10,
    lp=0.5,
    ridge=0.07,
    firm=0.5,
    gap=0.35,
    res=0.05,
    bg=10,
    reach=3,
    jit=0.15,
    cover=0.9,
    rad=2.5,
)
T.update(eval("dict(" + os.environ.get("T", "") + ")"))
