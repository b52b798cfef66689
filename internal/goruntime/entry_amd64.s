#include "textflag.h"
#include "entry.h"

#define SYS_rt_sigaction 13
#define SYS_rt_sigprocmask 14

TEXT ·entry(SB), NOSPLIT|NOFRAME, $0-0
	// Save the signal mask, add to it with SIG_BLOCK, and save each signal's handler.
	XORQ DI, DI
	LEAQ blockedSignals<>(SB), SI
	LEAQ ·inheritedMask(SB), DX
	MOVQ $8, R10
	MOVQ $SYS_rt_sigprocmask, AX
	SYSCALL
	XORQ SI, SI
	LEAQ ·inheritedHandlers(SB), DX

save:
	INCQ DI
	MOVQ $SYS_rt_sigaction, AX
	SYSCALL
	ADDQ $8, DX
	CMPQ DI, $64
	JNE  save

	// The stack holds argc, argv, a null pointer and envp. Move the first three down, and fill the gap.
	MOVQ SP, SI
	MOVQ (SI), CX
	ADDQ $2, CX
	LEAQ -(8*SLOT_COUNT)(SI), DI
	MOVQ DI, SP
	REP; MOVSQ
	MOVQ SI, ·inheritedEnvp(SB)
	LEAQ variables<>(SB), AX

insert:
	MOVQ AX, (DI)
	ADDQ $SLOT_SIZE, AX
	ADDQ $8, DI
	CMPQ DI, SI
	JNE  insert
	JMP  _rt0_amd64_linux(SB)
