"""What the adapters report, and how they sit beside each framework's own features."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import agents
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import rerail
from rerail.client.langchain import Rerail as Middleware
from rerail.client.openai_agents import Rerail as Runner
from rerail.client.pydantic_ai import Rerail as Capability
from rerail.models.step import STEP_TYPES
from tests.client import models
from tests.client.models import script

pytestmark = pytest.mark.usefixtures("local")


def search(query: str) -> str:
    """Search."""
    return f"Nothing on {query}."


async def with_langchain(mind, tools, name="kind", prompt="the goal"):
    agent = create_agent(models.langchain(mind), tools, middleware=[Middleware(name)])
    state = await agent.ainvoke({"messages": [prompt]})
    assert list(state) == ["messages"]
    return state["messages"][-1].text, str(state["messages"])


async def with_pydantic_ai(mind, tools, name="kind", prompt="the goal"):
    result = await pydantic_ai.Agent(models.pydantic_ai(mind), tools=tools, capabilities=[Capability(name)]).run(prompt)
    return result.output, str(result.all_messages())


def openai_agent(mind, tools=(), name="first", **options):
    return agents.Agent(name, model=models.openai_agents(mind), tools=list(map(agents.function_tool, tools)), **options)


async def with_openai_agents(mind, tools, name="kind", prompt="the goal"):
    result = await Runner(name).run(openai_agent(mind, tools), prompt, max_turns=50)
    return result.final_output, str(result.to_input_list())


async def with_openai_agents_streamed(mind, tools, name="kind", prompt="the goal"):
    result = Runner(name).run_streamed(openai_agent(mind, tools), prompt, max_turns=50)
    async for _ in result.stream_events():
        pass
    await asyncio.sleep(0)
    return result.final_output, str(result.to_input_list())


every_framework = pytest.mark.parametrize(
    "invoke", [with_langchain, with_pydantic_ai, with_openai_agents, with_openai_agents_streamed]
)


def calls(*queries):
    return [("search", {"query": query}) for query in queries]


def steps(sent):
    return [event for event in sent if event.type in STEP_TYPES]


@every_framework
def test_steps_turns_and_tokens_are_reported(invoke, sent):
    asyncio.run(invoke(script(calls("a", "b"), calls("c"), "Done."), [search]))
    first, second, third, answer = steps(sent)
    assert {step.result for step in (first, second)} == {"Nothing on a.", "Nothing on b."}
    assert (third.tool, third.args) == ("search", {"query": "c"})
    assert first.turn == second.turn != third.turn
    assert (answer.type, answer.content) == ("message", "Done.")
    assert sum(step.input_tokens or 0 for step in steps(sent)) == 3 * models.TOKENS[0]
    assert sum(step.output_tokens or 0 for step in steps(sent)) == 3 * models.TOKENS[1]
    assert sent[-1].status == "completed"


@every_framework
def test_a_hint_follows_all_parallel_results_and_stays_out_of_the_history(invoke):
    def mind(seen):
        if not seen[-1][1].startswith("[rerail]"):
            return calls("Norvik pricing", "weather in Oslo")
        assert [role for role, _ in seen[-3:]] == ["tool", "tool", "user"]
        return "Done."

    answer, history = asyncio.run(invoke(mind, [search]))
    assert answer == "Done."
    assert "[rerail]" not in history


@every_framework
def test_an_abort_between_model_and_tool_stops_the_tool(invoke, local, sent):
    def mind(seen):
        local.control(sent[0].run_id, "abort", "Enough.")
        return calls("a", "b")

    with pytest.raises(rerail.RunAborted, match="Enough"):
        asyncio.run(invoke(mind, [search]))
    assert not steps(sent)
    assert sent[-1].status == "failed"


@every_framework
def test_a_pause_leaves_the_event_loop_free(invoke, local, sent):
    def mind(seen):
        if len(seen) > 1:
            return seen[-1][1]
        local.control(sent[0].run_id, "pause")
        return calls("a")

    async def main():
        task = asyncio.create_task(invoke(mind, [search]))
        while not any(event.type == "ack" for event in sent):
            await asyncio.sleep(0.01)
        assert not steps(sent)
        local.control(sent[0].run_id, "resume", "Go on.")
        return await task

    assert "Go on." in asyncio.run(main())[0]


@every_framework
def test_a_tool_that_raises_is_a_failed_call(invoke, sent):
    def search(query: str) -> str:
        """Search."""
        raise ValueError("no index")

    run = invoke(script(calls("a"), "Done."), [search])
    if "openai" in invoke.__name__:  # it gives the model a fixed text instead
        asyncio.run(run)
    else:
        with pytest.raises(ValueError, match="no index"):
            asyncio.run(run)
    assert steps(sent)[0].is_error


@every_framework
def test_parallel_invocations_are_separate_runs(invoke, sent, decisions):
    async def main():
        await asyncio.gather(*(invoke(script(calls("a"), "Done."), [search]) for _ in range(6)))

    asyncio.run(main())
    assert len({event.run_id for event in sent}) == 6
    assert not decisions


@every_framework
def test_agents_inside_a_run_join_it(invoke, sent, decisions):
    async def main():
        async with rerail.run("the job", agent="kind", run_id="job-7"):
            await invoke(script(calls("plan"), "Planned."), [search])
            await asyncio.gather(*(invoke(script(calls("a"), "Done."), [search], name="scout") for _ in range(6)))

    asyncio.run(main())
    assert {event.run_id for event in sent} == {"job-7"}
    actors = [step.actor for step in sent if step.type == "tool_call"]
    assert actors[0] is None
    assert sorted(actors[1:]) == ["scout", *(f"scout#{number}" for number in range(2, 7))]
    assert [event.type for event in sent].count("run_end") == 1
    assert not decisions


@pytest.mark.parametrize("invoke", [with_langchain, with_pydantic_ai])
def test_an_agent_called_from_a_tool_is_a_sub_agent(invoke, sent):
    async def delegate(task: str) -> str:
        """Ask the scout."""
        return (await invoke(script(calls("a"), "Found it."), [search], name="scout", prompt=task))[0]

    asyncio.run(invoke(script([("delegate", {"task": "Look."})], "Done."), [delegate]))
    assert [(step.actor, step.type, step.to, step.content) for step in steps(sent)] == [
        (None, "handoff", "scout", "Look."),
        ("scout", "tool_call", None, None),
        ("scout", "handoff", "main", "Found it."),
        (None, "tool_call", None, None),
        (None, "message", None, "Done."),
    ]


def test_one_langchain_agent_serves_many_threads(sent):
    model = models.langchain(lambda seen: calls(seen[0][1]) if len(seen) == 1 else "Done.")
    agent = create_agent(model, [search], middleware=[Middleware()])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: agent.invoke({"messages": [f"goal {number}"]}), range(12)))
    goals = {event.run_id: event.goal for event in sent if event.type == "run_start"}
    assert {event.run_id: event.args["query"] for event in sent if event.type == "tool_call"} == goals
    assert len(goals) == 12


@pytest.mark.parametrize("guarded_before", [True, False])
def test_a_langgraph_run_survives_an_interrupt_and_a_new_process(sent, guarded_before):
    saver, config, mind = InMemorySaver(), {"configurable": {"thread_id": "t"}}, script(calls("a"), "Done.")

    def agent(guarded=True):
        middleware = [*[Middleware()] * guarded, HumanInTheLoopMiddleware({"search": True})]
        return create_agent(models.langchain(mind), [search], middleware=middleware, checkpointer=saver)

    assert "__interrupt__" in agent(guarded_before).invoke({"messages": ["the goal"]}, config)
    agent().invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert len({event.run_id for event in sent}) == 1
    assert [step.type for step in steps(sent)] == ["tool_call", "message"]
    assert sent[-1].status == "completed"


def test_a_langgraph_handoff_is_reported(sent):
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over to billing."""
        messages = [runtime.state["messages"][-1], ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)]
        return Command(goto="billing", graph=Command.PARENT, update={"messages": messages})

    graph = StateGraph(MessagesState)
    for name, mind in ("triage", script([("transfer", {})])), ("billing", script("Refunded.")):
        graph.add_node(name, create_agent(models.langchain(mind), [transfer], middleware=[Middleware(name)]))
    with rerail.run("Refund me.", agent="support"):
        graph.add_edge(START, "triage").compile().invoke({"messages": ["Refund me."]})
    assert ("triage", "billing") in [(step.actor, step.to) for step in steps(sent)]
    assert (steps(sent)[-1].actor, steps(sent)[-1].content) == ("billing", "Refunded.")


def test_openai_handoffs_are_reported_and_the_receiver_is_guarded(sent, decisions):
    billing = openai_agent(lambda seen: "Done." if "blocked" in seen[-1][1] else calls("refund"), [search], "billing")
    triage = openai_agent(script([("transfer_to_billing", {})]), handoffs=[billing])
    assert Runner().run_sync(triage, "Refund me.", max_turns=30).final_output == "Done."
    assert (steps(sent)[0].type, steps(sent)[0].to) == ("handoff", "billing")
    assert {decision.actor for decision in decisions} == {"billing"}


def test_openai_hooks_and_filters_of_the_caller_still_run_and_tools_stay_usable(sent):
    noted = []

    class Hooks(agents.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            noted.append(result)

    def own_filter(data):
        noted.append("filter")
        return data.model_data

    agent = openai_agent(script(calls("a"), "Done.", calls("b"), "Unguarded."), [search])
    Runner().run_sync(agent, "x", hooks=Hooks(), run_config=agents.RunConfig(call_model_input_filter=own_filter))
    assert noted == ["filter", "Nothing on a.", "filter"]
    before = len(sent)
    assert agents.Runner.run_sync(agent, "y").final_output == "Unguarded."
    assert len(sent) == before


def test_an_openai_agent_used_as_a_tool_is_one_call(sent):
    lead = openai_agent(script([("scout", {"input": "Look."})], "Done."))
    lead.tools.append(openai_agent(script(calls("a"), "Found it."), [search], "scout").as_tool("scout", "Look."))
    Runner().run_sync(lead, "the goal")
    assert [(step.tool, step.result) for step in steps(sent)] == [("scout", "Found it."), (None, None)]


def test_pydantic_ai_keeps_its_instructions_with_a_hint_and_reports_structured_output(sent):
    def mind(seen):
        return [("final_result", {"response": 7})] if seen[-1][1].startswith("[rerail]") else calls("a")

    model = models.pydantic_ai(mind)
    respond, instructions = model.function, set()

    async def spy(messages, info):
        instructions.add(info.instructions)
        return await respond(messages, info)

    model.function = spy
    agent = pydantic_ai.Agent(model, output_type=int, instructions="Be brief.", tools=[search])
    assert agent.run_sync("the goal", capabilities=[Capability()]).output == 7
    assert instructions == {"Be brief."}
    assert steps(sent)[-1].content == '{"response":7}'


def heeds(seen):
    return "Done." if seen[-1][1].startswith("[rerail]") else calls("a")


def test_a_hint_is_not_streamed_by_langgraph(decisions):
    agent = create_agent(models.langchain(heeds), [search], middleware=[Middleware()])
    agent_stream = agent.stream({"messages": ["the goal"]}, stream_mode=["updates", "values"])
    assert "[rerail]" not in str(list(agent_stream))
    assert [decision.action for decision in decisions] == ["hint"]


def test_a_streamed_pydantic_ai_run_is_guarded(sent, decisions):
    async def stream(messages, info):
        if "[rerail]" in str(messages[-1]):
            yield "Do"
            yield "ne."
        else:
            yield {0: DeltaToolCall("search", '{"query": "a"}', tool_call_id=next(models.ids))}

    async def main():
        agent = pydantic_ai.Agent(FunctionModel(stream_function=stream), tools=[search], capabilities=[Capability()])
        async with agent.run_stream("the goal") as result:
            return await result.get_output()

    assert asyncio.run(main()) == "Done."
    assert [decision.action for decision in decisions] == ["hint"]
    assert (steps(sent)[-1].content, sent[-1].status) == ("Done.", "completed")


MCP_SERVER = """
from mcp.server import MCPServer

server = MCPServer("knowledge")

@server.tool()
def search(query: str) -> str:
    return "No results."

server.run()
"""


def test_the_tools_of_an_mcp_server_are_blocked_too(sent):
    async def main():
        params = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
        async with MCPServerStdio(params, client_session_timeout_seconds=120) as server:
            agent = openai_agent(lambda seen: "Done." if "blocked" in seen[-1][1] else calls("a"), mcp_servers=[server])
            return await Runner().run(agent, "the goal", max_turns=30)

    assert asyncio.run(main()).final_output == "Done."
    assert "No results." in str(steps(sent)[0].result)
    assert steps(sent)[-2].blocked_by
