#include "textflag.h"
#include "entry.h"

#define SYS_rt_sigaction 134
#define SYS_rt_sigprocmask 135

TEXT ·entry(SB), NOSPLIT|NOFRAME, $0-0
	// Save the signal mask, add to it with SIG_BLOCK, and save each signal's handler.
	MOVD ZR, R0
	MOVD $blockedSignals<>(SB), R1
	MOVD $·inheritedMask(SB), R2
	MOVD $8, R3
	MOVD $SYS_rt_sigprocmask, R8
	SVC
	MOVD ZR, R1
	MOVD ZR, R4
	MOVD $·inheritedHandlers(SB), R2
	MOVD $SYS_rt_sigaction, R8

save:
	ADD  $1, R4
	MOVD R4, R0
	SVC
	ADD  $8, R2
	CMP  $64, R4
	BNE  save

	// The stack holds argc, argv, a null pointer and envp. Move the first three down, and fill the gap.
	MOVD RSP, R1
	MOVD (R1), R3
	ADD  $2, R3
	SUB  $(8*SLOT_COUNT), R1, R2
	MOVD R2, RSP

move:
	MOVD.P 8(R1), R4
	MOVD.P R4, 8(R2)
	SUBS   $1, R3
	BNE    move
	MOVD   R1, ·inheritedEnvp(SB)
	MOVD   $variables<>(SB), R4

insert:
	MOVD.P R4, 8(R2)
	ADD    $SLOT_SIZE, R4
	CMP    R1, R2
	BNE    insert
	JMP    _rt0_arm64_linux(SB)
