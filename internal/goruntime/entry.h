// The runtime's environment variables, as six NUL-terminated strings in slots of SLOT_SIZE bytes.
// An even count keeps the stack pointer 16-byte aligned, so the last slot repeats a variable.
#define SLOT_SIZE 64
#define SLOT_COUNT 6

DATA variables<>+0(SB)/64, $"GODEBUG=asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=0"
DATA variables<>+64(SB)/64, $"GOMAXPROCS=1"
DATA variables<>+128(SB)/64, $"GOMEMLIMIT=off"
DATA variables<>+192(SB)/64, $"GOTRACEBACK=single"
DATA variables<>+256(SB)/64, $"GOGC=100"
DATA variables<>+320(SB)/64, $"GOGC=100"
GLOBL variables<>(SB), RODATA|NOPTR, $(SLOT_SIZE*SLOT_COUNT)


// The signals that entry blocks: USR1, USR2, PIPE, ALRM, CONT, TSTP, TTIN, TTOU, XCPU to PWR except
// PROF, and 35 to 64. The runtime leaves each pending until curfew subscribes to it.
#define BLOCKED_SIGNALS 0xfffffffc3bba3a00
DATA blockedSignals<>+0(SB)/8, $BLOCKED_SIGNALS
GLOBL blockedSignals<>(SB), RODATA|NOPTR, $8
