/* The wheel's ld.lld. The usual one loads the whole of LLVM, which is too large for the wheel and slow to
 * start. This one is linked statically, for ELF alone. */
#include <lld/Common/Driver.h>

LLD_HAS_DRIVER(elf)

/* Only link-time optimisation needs the code generators, and we link no bitcode. */
#define LEAVE_OUT(name)                                                                                      \
    extern "C" void LLVMInitialize##name() {                                                                 \
    }
#define LLVM_TARGET(name) LEAVE_OUT(name##TargetInfo) LEAVE_OUT(name##Target) LEAVE_OUT(name##TargetMC)
#define LLVM_ASM_PARSER(name) LEAVE_OUT(name##AsmParser)
#define LLVM_ASM_PRINTER(name) LEAVE_OUT(name##AsmPrinter)
#include <llvm/Config/AsmParsers.def>
#include <llvm/Config/AsmPrinters.def>
#include <llvm/Config/Targets.def>

int main(int argc, const char **argv) {
    /* As in the usual one, the process ends without freeing its memory. */
    const bool exits_early = true, discards_output = false;
    return !lld::elf::link({argv, argv + argc}, llvm::outs(), llvm::errs(), exits_early, discards_output);
}
