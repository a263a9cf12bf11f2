"""numba's compiler, with shorter instructions for what kernels mostly consist of.

numba copies an array's whole description to the stack for each index into it, builds an iterator
object for each `range`, and compiles `min` and `max` as functions of their own. LLVM removes all
that again, but writing and removing it is a third of a compilation. The meaning stays numba's, and
whatever is not a plain case goes to numba's own code.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any

import operator
from functools import cache, reduce

from numba import types
from numba.core import cgutils, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.core.untyped_passes import InlineClosureLikes, InlineInlinables
from numba.extending import lower_builtin

_RANGE = types.range_state64_type
_NUMBERS = types.float64, types.int64


class _BriefLower(Lower):
    def lower_getitem(self, resty, expr, value, index, signature):
        if (entry := self._entry(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        if signature.return_type in _NUMBERS:
            return self._as(self.builder.load(entry), signature.return_type, resty)
        view = self._view(value, entry, signature.return_type)
        return self._as(view, signature.return_type, resty)

    def lower_setitem(self, target, index, value, signature):
        array = self.typeof(target.name)
        is_number = isinstance(self.typeof(value.name), types.Number)
        if not is_number or (entry := self._entry(target, index, whole=True)) is None:
            return super().lower_setitem(target, index, value, signature)
        return self.builder.store(self._variable(value, array.dtype), entry)

    def _entry(self, array, index, whole=False):
        """Return the address at whole-number indices into a contiguous array, or else None."""
        kind, of_index, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        kinds = list(of_index) if isinstance(of_index, types.BaseTuple) else [of_index]
        is_plain = isinstance(kind, types.Array) and kind.layout == "C" and kind.dtype in _NUMBERS
        is_plain &= all(types.unliteral(each) == types.intp for each in kinds)
        if not is_plain or self.context.enable_boundscheck or (whole and len(kinds) < kind.ndim):
            return None
        indices = [self.loadvar(index.name)]
        if isinstance(of_index, types.BaseTuple):
            indices = cgutils.unpack_tuple(builder, indices[0], len(kinds))
        data, shape = self._members(array, "data", "shape")
        offset = None
        for axis in range(kind.ndim):
            size = builder.extract_value(shape, axis)
            offset = offset and builder.mul(offset, size, flags=["nsw"])
            if axis < len(indices):
                at = indices[axis]
                at = builder.select(cgutils.is_neg_int(builder, at), builder.add(at, size), at)
                offset = builder.add(offset, at, flags=["nsw"]) if offset else at
        return builder.gep(data, [offset], inbounds=True)

    def _view(self, array, data, kind):
        """Return the last axes of an array, from the address `data` on."""
        builder, names = self.builder, ("meminfo", "parent", "itemsize", "shape", "strides")
        meminfo, parent, itemsize, *per_axis = self._members(array, *names)
        shape, strides = (cgutils.unpack_tuple(builder, each)[-kind.ndim :] for each in per_axis)
        view = self._record(
            kind,
            meminfo=meminfo,
            parent=parent.type(None),
            nitems=reduce(builder.mul, shape),
            itemsize=itemsize,
            data=data,
            shape=cgutils.pack_array(builder, shape),
            strides=cgutils.pack_array(builder, strides),
        )
        self.incref(kind, view)
        return view

    def lower_expr(self, resty, expr):
        builder, op = self.builder, expr.op
        if op in ("pair_first", "pair_second") and resty in (types.int64, types.boolean):
            return self._members(expr.value, op.removeprefix("pair_"))[0]
        if op == "getiter" and self.typeof(expr.value.name) == _RANGE:
            start, stop, step = self._members(expr.value, "start", "stop", "step")
            return self._record(
                resty, iter=cgutils.alloca_once_value(builder, start), stop=stop, step=step
            )
        if op == "iternext" and self.typeof(expr.value.name) == _RANGE.iterator_type:
            place, stop, step = self._members(expr.value, "iter", "stop", "step")
            now = builder.load(place)
            builder.store(builder.add(now, step, flags=["nsw"]), place)
            going = (builder.icmp_signed(sign, now, stop) for sign in "><")
            is_valid = builder.select(cgutils.is_neg_int(builder, step), *going)
            return self._record(resty, first=now, second=is_valid)
        return super().lower_expr(resty, expr)

    def lower_binop(self, resty, expr, op):
        """Skip numba's search for code that is special to a constant, which only powers have."""
        if op in (operator.pow, operator.ipow):
            return super().lower_binop(resty, expr, op)
        wanted = self.fndesc.calltypes[expr]
        if not all(kind in _NUMBERS for kind in wanted.args):
            return super().lower_binop(resty, expr, op)
        operands = map(self._variable, (expr.lhs, expr.rhs), wanted.args)
        result = self.context.get_function(op, wanted)(self.builder, tuple(operands))
        return self._as(result, wanted.return_type, resty)

    def delvar(self, name):
        if self.context.enable_nrt:  # otherwise there is no reference to give up
            super().delvar(name)

    def _as(self, value, kind, wanted):
        return self.context.cast(self.builder, value, kind, wanted)

    def _variable(self, variable, wanted):
        return self._as(self.loadvar(variable.name), self.typeof(variable.name), wanted)

    def _members(self, variable, *names):
        model = self.context.data_model_manager[self.typeof(variable.name)]
        value = self.loadvar(variable.name)
        return [model.get(self.builder, value, name) for name in names]

    def _record(self, kind, **members):
        model = self.context.data_model_manager[kind]
        record = model.get_value_type()(None)
        for name, value in members.items():
            record = model.set(self.builder, record, value, name)
        return record


def _least(*numbers):
    return min(numbers)


def _greatest(*numbers):
    return max(numbers)


def _define_extreme(function, is_beyond):
    @infer_global(function)
    class _(AbstractTemplate):
        def generic(self, kinds, keywords):
            kind = self.context.unify_types(*map(types.unliteral, kinds))
            return signature(kind, *[kind] * len(kinds)) if isinstance(kind, types.Number) else None

    @lower_builtin(function, types.VarArg(types.Any))
    def generate(context, builder, wanted, numbers):
        compare = context.get_function(is_beyond, signature(types.boolean, *wanted.args[:2]))
        return reduce(lambda a, b: builder.select(compare(builder, (b, a)), b, a), numbers)


_define_extreme(_least, operator.lt)
_define_extreme(_greatest, operator.gt)


@register_pass(mutates_CFG=False, analysis_only=False)
class _ReplaceExtremes(FunctionPass):
    _name = "meanfield_pde_extremes"

    def __init__(self):
        super().__init__()

    def run_pass(self, state):
        for block in state.func_ir.blocks.values():
            for value in (each.value for each in block.find_insts(ir.Assign)):
                if isinstance(value, ir.Global) and (value.value is min or value.value is max):
                    value.value = _least if value.value is min else _greatest
        return True


class _Remembering:
    """A typing context that finds each operator's signature once, not at each use in each round."""

    def __init__(self, context):
        self._context = context

    def __getattr__(self, name):
        return getattr(self._context, name)

    def resolve_function_type(self, function, arguments, keywords):
        if getattr(getattr(function, "typing_key", function), "__module__", "") == "_operator":
            return _operator_signature(self._context, function, tuple(arguments))
        return self._context.resolve_function_type(function, arguments, keywords)


@cache
def _operator_signature(context, function, arguments):
    return context.resolve_function_type(function, arguments, {})


@register_pass(mutates_CFG=True, analysis_only=False)
class _BriefTyping(NopythonTypeInference):
    _name = "meanfield_pde_typing"

    def run_pass(self, state):
        context, state.typingctx = state.typingctx, _Remembering(state.typingctx)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = context


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module):
        """Leave all to the two passes over the whole module, which would repeat this one."""
        module.data_layout = str(self.codegen.target_data)


@register_pass(mutates_CFG=True, analysis_only=False)
class _BriefLowering(NativeLowering):
    _name = "meanfield_pde_lowering"
    lowering_class = _BriefLower

    def run_pass(self, state):
        if state.library is None and not state.flags.nrt:
            state.library = _Library(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        return super().run_pass(state)


class BriefCompiler(CompilerBase):
    def define_pipelines(self):
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_ReplaceExtremes, InlineInlinables)
        ours = {NopythonTypeInference: _BriefTyping, NativeLowering: _BriefLowering}
        passes = [(ours.get(each, each), name) for each, name in pipeline.passes]
        # No kernel has a closure or a comprehension, and the search for them is slow.
        pipeline.passes = [(each, name) for each, name in passes if each is not InlineClosureLikes]
        pipeline.finalize()
        return [pipeline]
