"""A bounds-checked `c = a + b`, made with the builder."""

from ptxtool.builder import Module, sreg

module = Module("8.5", "sm_90")
with module.kernel("vec_add") as k:
    parameters = [k.param("u64", name, pointer="global", pointer_align=4) for name in "abc"]
    n = k.param("u32", "n")
    block, size, i, count = k.regs("u32", "%r", 4)
    a, b, c, offset = k.regs("u64", "%rd", 4)
    x, y, outside, done = k.reg("f32"), k.reg("f32"), k.reg("pred"), k.label("done")
    for register, special in [(block, "%ctaid.x"), (size, "%ntid.x"), (i, "%tid.x")]:
        k.emit("mov.u32", register, sreg(special))
    k.emit("mad.lo.u32", i, block, size, i)
    k.emit("ld.param.u32", count, [n])
    k.emit("setp.ge.u32", outside, i, count)
    k.emit("bra", done, guard=outside)
    k.emit("mul.wide.u32", offset, i, 4)
    for pointer, parameter in zip((a, b, c), parameters, strict=True):
        k.emit("ld.param.u64", pointer, [parameter])
        k.emit("add.u64", pointer, pointer, offset)
    k.emit("ld.global.f32", x, [a])
    k.emit("ld.global.f32", y, [b])
    k.emit("add.f32", x, x, y)
    k.emit("st.global.f32", [c], x)
    k.place(done)
    k.emit("ret")

if __name__ == "__main__":
    print(module, end="")
