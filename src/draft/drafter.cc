#include "draft/drafter.h"
